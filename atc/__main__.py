from atc.cli import main

main()
