from chainrule.cli.main import main

raise SystemExit(main())
