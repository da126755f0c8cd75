"""Whether stored work is that of today's program: by declared values and by checksums.

Only settings are stored as they are. Everything else is a checksum, so no file gives away a value
that the user did not hand over. A checksum of None stands for something that cannot be known.
"""

from metarl_agents.identity.code import Checksums as Checksums
from metarl_agents.identity.code import assigned_in as assigned_in
from metarl_agents.identity.code import class_sources as class_sources
from metarl_agents.identity.code import edits as edits
from metarl_agents.identity.code import is_users as is_users
from metarl_agents.identity.code import loaded_sources as loaded_sources
from metarl_agents.identity.code import rehashed as rehashed
from metarl_agents.identity.code import sources as sources
from metarl_agents.identity.code import users_code as users_code
from metarl_agents.identity.code import users_modules as users_modules
from metarl_agents.identity.values import attributes as attributes
from metarl_agents.identity.values import changed_values as changed_values
from metarl_agents.identity.values import checksum as checksum
from metarl_agents.identity.values import contents as contents
from metarl_agents.identity.values import differences as differences
from metarl_agents.identity.values import first_few as first_few
from metarl_agents.identity.values import fix_values as fix_values
from metarl_agents.identity.values import held as held
from metarl_agents.identity.values import in_play as in_play
from metarl_agents.identity.values import names_data as names_data
from metarl_agents.identity.values import unlike as unlike
