from tmfs.cli.main import main

main()
