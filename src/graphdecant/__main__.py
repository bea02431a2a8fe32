"""`python -m graphdecant`."""

from graphdecant.cli import main

if __name__ == "__main__":
    main()
