"""Reading the values of settings."""

from tmfs import configuration


def test_words_are_accepted_in_any_letter_case_and_names_keep_theirs():
    given = {"restoreMode": "Merge", "webHost": "LocalHost", "autoPrune": "fAlse", "nativePaths": ["Build"]}
    settings = configuration.combine(
        {"user": configuration.checked(given | {"webAllowedOrigins": ["HTTPS://Example.org"]}, "a test")}
    )
    assert (settings.restore_mode, settings.web_host, settings.auto_prune) == ("merge", "localhost", False)
    assert (settings.native_paths, settings.web_allowed_origins) == (("Build",), ("https://example.org",))
