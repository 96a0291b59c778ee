"""From files to checked columns, for every command."""
