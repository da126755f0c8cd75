"""The largest inputs accepted. Anything larger is refused before memory is allocated for it."""

MAX_STATES = 4_096
MAX_ACTIONS = 4_096
MAX_HORIZON = 100_000
"""Steps in an episode, and days in a riddle."""
MAX_LANES = 2**20
MAX_ENTRIES = 2**28
"""Numbers in one set of tasks, or in one batch of observations."""
MAX_PRISONERS = 64
"""Who has been in the room is one 64-bit mask."""
MAX_MESSAGE_BITS = 8
MAX_ENUMERATED = 2**22
"""Visit sequences that the riddle's evaluator enumerates; past this it samples."""
MAX_FILE_BYTES = 2**32
"""A binary file, once decompressed."""
MAX_JSON_BYTES = 2**28
