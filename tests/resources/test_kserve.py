import pytest

from tests.support.mocks import declare_platform, named, the, waits_for

MIG = {"instanceType": "p4d.24xlarge", "sharing": {"mode": "mig", "profiles": {"3g.20gb": 1, "1g.5gb": 4}}}


@pytest.fixture(scope="module")
def declared():
    return declare_platform(
        install={"kserve": True},
        gpuPools={"p": {"instanceType": "g6.xlarge"}, "mig": MIG},
        cluster={"teams": {"search": {"roles": ["arn:aws:iam::210987654321:role/search"], "pools": {"p": 1}}}},
    )


def test_a_teams_namespace_is_deleted_while_kserve_still_runs(declared):
    earlier = waits_for(declared, the(declared, "Namespace", "teams-search"))
    assert {
        the(declared, "Release", key).urn for key in ("cert-manager", "kserve-crds", "kserve-controller")
    } <= earlier


def test_the_object_whose_deletion_is_refused_goes_before_every_other_part(declared):
    (rule,) = the(declared, "ValidatingAdmissionPolicy", "in-use").inputs["spec"]["matchConstraints"]["resourceRules"]
    (first,) = (
        one for one in named(declared, "ClusterRole") if [one.inputs["metadata"]["name"]] == rule["resourceNames"]
    )

    parts = {one.urn for one in declared.resources if one.parent == first.parent} - {first.urn}
    assert len(parts) > 3
    assert parts <= waits_for(declared, first)


def test_cert_manager_gets_no_top_level_value_that_its_schema_would_refuse(declared):
    values = the(declared, "Release", "cert-manager").inputs["values"]
    assert ("eksGpuValuesDigest" in values, "eksGpuValuesDigest" in values["global"]) == (False, True)
