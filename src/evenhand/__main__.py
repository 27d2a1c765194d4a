from evenhand.cli.main import as_program

raise SystemExit(as_program())
