"""`python -m armpy`"""

from armpy.cli import main

if __name__ == "__main__":
    main()
