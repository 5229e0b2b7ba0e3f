from chainrule.cli.main import program

raise SystemExit(program())
