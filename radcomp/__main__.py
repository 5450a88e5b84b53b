from radcomp.cli import main

main()
