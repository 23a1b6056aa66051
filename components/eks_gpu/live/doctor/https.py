"""Whether the hosted zones and certificates that a stack names can serve its host names."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from eks_gpu.live.results import Check, Result
from eks_gpu.live.session import Aws, unless_absent
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.spec.https import HttpsSpec

_SOON = timedelta(days=30)  # ACM has renewed its own by then


def check_https(aws: Aws, plan: PlatformPlan, *, is_new: bool) -> Iterator[Result]:
    """`is_new`: the stack has no cluster yet, so no record can be its own."""
    for https in filter(None, (service.spec.https for service in plan.services.values())):
        if https.hosted_zone_id:
            check = Check("dns", https.hostname)
            yield from check.attempt(_zone(aws, check, https, is_new=is_new))
        if https.certificate:
            check = Check("certificate", https.hostname)
            yield from check.attempt(_certificate(aws, check, https))


def _zone(aws: Aws, check: Check, https: HttpsSpec, *, is_new: bool) -> Iterator[Result]:
    id_ = https.hosted_zone_id
    answer = unless_absent("NoSuchHostedZone", aws, "route53", "get_hosted_zone", Id=id_)
    if not answer:
        yield check.failed(f"This account has no hosted zone {id_}. Correct `hostedZoneId`.")
        return
    domain, is_private = answer["HostedZone"]["Name"].rstrip("."), answer["HostedZone"]["Config"]["PrivateZone"]
    if not f".{https.hostname}".endswith(f".{domain}"):
        yield check.failed(f"{id_} is the zone of {domain}. Use a name in it, or correct `hostedZoneId`.")
    elif is_private and not https.certificate:
        yield check.failed(
            f"{id_} is private, and ACM looks in the public DNS, so `pulumi up` would wait in vain for a certificate."
            " Name the public zone, or add a `certificate` of your own."
        )
    elif obstacle := _record_in_the_way(aws, check, https, is_new=is_new):
        yield obstacle
    else:
        yield check.ok(f"It is in the {'private' if is_private else 'public'} zone of {domain}.")


def _record_in_the_way(aws: Aws, check: Check, https: HttpsSpec, *, is_new: bool) -> Result | None:
    start = {"HostedZoneId": https.hosted_zone_id, "StartRecordName": https.hostname}
    # The names below a name follow it.
    records = aws.call("route53", "list_resource_record_sets", region=None, **start)["ResourceRecordSets"]
    own = [one for one in records if one["Name"].rstrip(".") == https.hostname and one["Type"] in ("A", "CNAME")]
    if own and (is_new or ".elb." not in own[0].get("AliasTarget", {}).get("DNSName", "")):
        return check.failed(
            f"{https.hosted_zone_id} already has a record of type {own[0]['Type']} for this name, so `pulumi up` could"
            " not create its own. Delete that record, or choose another `hostname`."
        )
    validation = re.compile(rf"_[0-9a-f]{{32}}\.{re.escape(https.hostname)}\.?")
    proof = next((one["Name"] for one in records if validation.fullmatch(one["Name"])), None)
    if proof and not (own or https.certificate):
        return check.warning(
            f"{proof} validates an earlier certificate. If that is this account's and not this stack's, `pulumi up`"
            " will fail on the record. Name that certificate in `certificate`, or delete the record."
        )
    return None


def _certificate(aws: Aws, check: Check, https: HttpsSpec) -> Iterator[Result]:
    arn = https.certificate
    answer = unless_absent("ResourceNotFoundException", aws, "acm", "describe_certificate", CertificateArn=arn)
    if not answer:
        yield check.failed(f"This account has no certificate {arn}. Correct `certificate`.")
        return
    certificate = answer["Certificate"]
    names = sorted({name.lower() for name in certificate.get("SubjectAlternativeNames", ())})
    if certificate["Status"] != "ISSUED":
        yield check.failed(f"Its certificate is {certificate['Status']}. A load balancer needs one that is ISSUED.")
    elif not {https.hostname, f"*.{https.hostname.partition('.')[2]}"} & {*names}:
        yield check.failed(
            f"Its certificate is for {', '.join(names)}, so clients would refuse it. Name one that covers this host."
        )
    elif certificate["NotAfter"] < datetime.now(UTC) + _SOON:
        yield check.warning(f"Its certificate expires on {certificate['NotAfter']:%Y-%m-%d}. Renew it.")
    else:
        yield check.ok(f"Its certificate is valid until {certificate['NotAfter']:%Y-%m-%d}.")
