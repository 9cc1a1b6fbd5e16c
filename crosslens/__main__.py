from crosslens.cli.main import main

main()
