"""What the manual's figures are. A marker `MODULE.NAME` names a table or a function in here."""
