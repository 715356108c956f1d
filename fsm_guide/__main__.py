"""`python -m fsm_guide` is the `fsm-guide` command."""

from fsm_guide.cli.app import main

if __name__ == "__main__":
    main()
