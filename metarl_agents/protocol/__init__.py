"""What a riddle team says and when it tells, as a small decision tree."""
