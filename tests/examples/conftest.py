from publish.conftest import hook, quick_pytest  # noqa: F401
