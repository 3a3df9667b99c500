"""The programs that ship with pdatalog."""
