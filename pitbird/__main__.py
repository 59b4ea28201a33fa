from pitbird.cli import main

main()
