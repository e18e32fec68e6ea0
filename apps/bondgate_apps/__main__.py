from bondgate_apps.cli.main import main

main()
