"""All that reads an older format. It is applied on reading, with the old defaults frozen here."""
