"""Where the `kbench` program starts."""

import signal


def main() -> None:
    # Ctrl-C in the middle of an import gives a traceback, so it waits until the command is loaded.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    from kbench import cli

    cli.main(prog_name="kbench")


if __name__ == "__main__":
    main()
