import pulumi
import pytest

from tests.support.mocks import declare


def test_a_failed_program_leaves_nothing_for_the_next():
    def refuse(_):
        raise pulumi.RunError("refused")

    def failing():
        for key in ("a", "b"):
            pulumi.export(key, pulumi.Output.from_input(key).apply(refuse))

    with pytest.raises(pulumi.RunError, match="refused"):
        declare(failing)
    assert declare(lambda: pulumi.export("it", 1)).outputs == {"it": 1}
