"""A secret in plain text is told of once, at its place, and never repeated."""

import pytest

from tests.support.stack_files import SECURE, only_error, review, stack_text

SECRET = "an-example-value"
AUTOSCALER = "helmValues: {cluster-autoscaler: {extraEnv: {TOKEN: %s}}}"


@pytest.mark.parametrize(
    ("text", "path", "advice"),
    [
        (stack_text(AUTOSCALER % SECRET), "helmValues.cluster-autoscaler.extraEnv.TOKEN", "$(secret:myKey)"),
        (stack_text(f"helmValues: {{keda: {{token: {SECRET}}}}}"), "helmValues.keda.token", "$(secret:myKey)"),
        (stack_text(pool=f'userData: "a\\n# TOKEN={SECRET}\\n"'), "gpuPools.p.userData", "Secrets Manager"),
        (stack_text(service=f"args: [--api-key, {SECRET}]"), "triton.s.args.1", "secretEnv"),
        (stack_text(service=f"command: [serve, --token={SECRET}]"), "triton.s.command.1", "secretEnv"),
        (stack_text(service=f"env: {{PGPASSWORD: {SECRET}}}"), "triton.s.env.PGPASSWORD", "secretEnv"),
        (stack_text(f"tags: {{apiToken: {SECRET}}}"), "tags.apiToken", "Remove the value"),
        (
            stack_text(f"cluster: {{addons: {{adot: {{configuration: {{apiKey: {SECRET}}}}}}}}}"),
            "cluster.addons.adot.configuration.apiKey",
            "Kubernetes Secret",
        ),
        (stack_text(f"app:dbPassword: {SECRET}"), "app:dbPassword", "config set --secret"),
        (stack_text(f"# app:dbPassword: {SECRET}"), "", "comment"),
    ],
)
def test_check_warns_and_says_what_to_do(tmp_path, text, path, advice):
    result = review(tmp_path, text)

    [warning] = (found for found in result.findings if found.code == "plain-secret")
    assert result.errors == []
    assert (warning.path, warning.line in (5, 6)) == (path, True)
    assert advice in warning.message
    assert SECRET not in repr(result.findings)


@pytest.mark.parametrize(
    ("more", "secret"),
    [
        ("tags: {password: 'open!sesame'}", "open!sesame"),
        ("tags: {note: 'hf_" + "a1" * 80 + "!'}", "a1a1a1"),
        (AUTOSCALER.replace("TOKEN", "PASSWORD") % "0123456", "123456"),
    ],
)
def test_a_message_about_a_wrong_value_does_not_quote_a_secret(tmp_path, more, secret):
    findings = review(tmp_path, stack_text(more)).findings

    assert len({found.code for found in findings if found.line == 6}) == 2
    assert secret not in repr(findings)


def test_the_names_of_secrets_are_no_secrets(tmp_path):
    more = f"myKey: {SECURE}\napp:password: {SECURE}\n{AUTOSCALER % '$(secret:myKey)'}"

    result = review(tmp_path, stack_text(more, service="secretEnv: {HF_TOKEN: myKey}"))

    assert result.errors == []
    assert [found for found in result.findings if "secret" in found.code] == []


def test_an_api_key_that_names_no_secret_gets_a_command_and_is_not_quoted(tmp_path):
    error = only_error(tmp_path, stack_text(service="apiKey: opensesame"))

    assert "`pulumi config set --secret NAME`" in error.message
    assert "opensesame" not in error.message


def test_an_api_key_in_the_clear_gets_the_command_for_its_name(tmp_path):
    error = only_error(tmp_path, stack_text(f"chatKey: {SECRET}", service="apiKey: chatKey"))

    assert "`pulumi config set --secret chatKey`" in error.message
    assert SECRET not in error.message


@pytest.mark.parametrize(("key", "code"), [("", "secret-missing"), (f"first: {SECRET}", "secret-in-clear")])
def test_each_secret_in_a_text_must_be_set_as_one(tmp_path, key, code):
    values = AUTOSCALER % "'$(secret:first) $(secret:second)'"

    error = only_error(tmp_path, stack_text(f"{values}\nsecond: {SECURE}\n{key}"))

    assert (error.code, error.path) == (code, "helmValues.cluster-autoscaler.extraEnv.TOKEN")
    assert "--secret first" in error.message


@pytest.mark.parametrize(
    "text",
    [
        stack_text(AUTOSCALER % "'${secret:myKey}'"),
        stack_text(AUTOSCALER % "'$(secret: myKey)'"),
        stack_text(pool="userData: 'echo $(secret:myKey)'"),
    ],
)
def test_a_reference_that_nothing_would_read_is_warned_of(tmp_path, text):
    assert [found.code for found in review(tmp_path, text).findings if "secret" in found.code] == ["secret-reference"]
