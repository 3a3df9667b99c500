"""The entry point of `pdatalog` and of `python -m pdatalog`."""


def main() -> None:
    try:
        from pdatalog.cli.main import main as run
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    run()


if __name__ == "__main__":
    main()
