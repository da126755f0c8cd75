"""The classes that users call: each is a trainer with its loop and its folder."""
