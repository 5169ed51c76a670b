"""`tapedeck secrets`"""

from tapedeck.cli import console, options


def secrets(path: options.SuitePath) -> None:
    """List the secrets that replay needs or can be given, and where each comes from now. No value is ever printed.

    Example: tapedeck secrets tapes/shop
    """
    from tapedeck.config.settings import load_settings
    from tapedeck.replay.access import Access
    from tapedeck.report.secrets import secret_lines
    from tapedeck.report.source import command
    from tapedeck.suite.folder import read_suite

    suite, settings = read_suite(path), load_settings()
    for line in secret_lines(suite, Access(suite, settings=settings)):
        console.out().print(line)
    console.suggest_next(command("replay", path, settings))
