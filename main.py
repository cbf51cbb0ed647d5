"""Entry point: `spheroid`, `python main.py` and `python -m spheroid.main` all start here."""

from spheroid.cli.app import main

__all__ = ["main"]

if __name__ == "__main__":
    main()
