"""``python -m blacklitterman`` is ``bl``."""

from blacklitterman.cli.main import main

if __name__ == "__main__":
    main()
