"""Iceberg's own REST handlers, with a proxy for logins and faults, and SeaweedFS's catalog."""

import json
import time
from functools import partial
from urllib.parse import parse_qs

import pytest
import scenarios
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from pyiceberg.catalog import load_catalog
from scenarios import fragmented, scan, write

from harness.lake import Client
from harness.proxy import Answer, proxy
from harness.servers import aws, keys, seaweedfs

NO_FRAGMENTS = "--set=self-optimizing.fragment-ratio=100000000"


def options(uri, s3):
    return {"type": "rest", "uri": uri, "s3.endpoint": s3, "s3.region": "us-east-1"}


@pytest.fixture
def client(tmp_path, rest, s3):
    return Client(tmp_path, options(rest, s3))


@pytest.fixture
def table(request):
    return "lake.db." + "".join(filter(str.isalnum, request.node.name))


@pytest.fixture
def through(tmp_path, rest, s3):
    """Runs a command with `rule` between it and the catalog."""

    def run(rule, *arguments, succeeds=True, **more):
        with proxy(rest, rule) as url:
            client = Client(tmp_path, options(url, s3) | more)
            return client.amoro(*arguments, "--verbose", succeeds=succeeds), client.printed

    return run


def once(method, instead):
    """A rule for the first request with this method."""
    rules = [instead]
    return lambda call: rules.pop()(call) if call.method == method and rules else call.forward()


def test_all_scenarios(client, rest, s3):
    scenarios.everything(client, load_catalog("lake", **options(rest, s3)), partial(keys, s3))
    scenarios.create(client, "lake.outer.in ner.t #1")
    assert "lake.outer.in ner.t #1" in client.amoro("tables", "lake")


def test_seaweedfs(tmp_path):
    with seaweedfs(tmp_path / "weed") as (rest, s3):
        given = options(rest, s3) | {"prefix": "lake"}
        scenarios.their_table_is_maintained(
            Client(tmp_path, given), load_catalog("lake", **given), partial(keys, s3)
        )


@pytest.mark.parametrize("version", [2, 3])
def test_h01_a_position_delete_during_compaction(client, through, table, version):
    scenarios.create(client, table, f"--property=format-version={version}")
    for ids in ([1, 2, 3], [4]):
        write(client, table, ids)

    def delete_first(call):
        write(client, table, [1], "--delete")
        write(client, table, [2], "--upsert", tick=1)
        client.amoro("optimize", table, "--minor", NO_FRAGMENTS)
        return call.forward()

    report, _ = through(once("POST", delete_first), "optimize", table, succeeds=False)
    assert report["outcome"] == "conflict" and "deleted rows" in report["error"]
    client.amoro("optimize", table)
    assert scan(client, table) == [(2, 1), (3, 0), (4, 0)]


def test_h02_an_equality_delete_during_compaction(client, through, table):
    fragmented(client, table)

    def delete_first(call):
        write(client, table, [2], "--delete")
        write(client, table, [3], "--upsert", tick=1)
        return call.forward()

    assert through(once("POST", delete_first), "optimize", table)[0]["outcome"] == "committed"
    assert scan(client, table) == [(1, 0), (3, 1)]
    files = client.amoro("files", table)
    assert [file["sequence"] for file in files if file["records"] == 3] == ["3"]


@pytest.mark.parametrize("command", ["optimize", "rewrite-manifests"])
@pytest.mark.parametrize("answer", ["cut", "503", "409", "late"])
def test_h03_a_lost_answer(client, through, table, command, answer):
    fragmented(client, table)
    held = []

    def lose(call):
        held.append(call) if answer == "late" else call.forward()
        return Answer(int(answer)) if answer.isdigit() else None

    report, _ = through(once("POST", lose), command, table, succeeds=answer != "late")
    assert report["outcome"] == ("unknown" if answer == "late" else "committed")
    assert all(call.forward().status == 200 for call in held)
    assert len(client.amoro("snapshots", table)) == 4 and scan(client, table) == [
        (1, 0),
        (2, 0),
        (3, 0),
    ]


def test_oauth_outlives_an_expired_token_and_a_busy_server(client, through, table):
    fragmented(client, table)
    tokens, trouble = [], {"GET": [503, 429], "POST": [419]}

    def guard(call):
        if call.path == "/v1/oauth/tokens":
            form = parse_qs(call.body.decode())
            if (form["client_id"], form["client_secret"]) != (["me"], ["s3cr&t"]):
                return Answer.of({"error": "invalid_client", "error_description": str(form)}, 400)
            tokens.append(f"t0ken-{len(tokens)}")
            return Answer.of(
                {"access_token": tokens[-1], "token_type": "bearer", "expires_in": 3600}
            )
        if not tokens or call.headers["Authorization"] != f"Bearer {tokens[-1]}":
            return Answer.of(
                {"error": {"message": call.headers["Authorization"], "type": "NotAuthorized"}}, 401
            )
        return Answer(trouble[call.method].pop()) if trouble[call.method] else call.forward()

    report, printed = through(guard, "optimize", table, credential="me:s3cr&t")
    assert (report["outcome"], len(tokens)) == ("committed", 2) and "t0ken" not in printed
    through(guard, "inspect", table, token=tokens[-1])
    for wrong in ({"token": "hunter2"}, {"credential": "me:hunter2"}):
        error, printed = through(guard, "inspect", table, succeeds=False, **wrong)
        assert (
            error["kind"] == "denied"
            and "credentials" in error["error"]
            and "hunter2" not in printed
        )


def test_botocore_computes_the_same_signature(client, through):
    fragmented(client, "lake.signed.a b.t")

    def check(call):
        given = dict(
            part.split("=") for part in call.headers["Authorization"].replace(",", "").split()[1:]
        )
        headers = {name: call.headers[name] for name in given["SignedHeaders"].split(";")}
        request = AWSRequest(
            call.method, f"http://{call.headers['Host']}{call.path}", headers, call.body
        )
        request.context["timestamp"] = call.headers["X-Amz-Date"]
        signer = SigV4Auth(Credentials("test", "testtest"), "execute-api", "eu-west-1")
        expected = signer.signature(
            signer.string_to_sign(request, signer.canonical_request(request)), request
        )
        return call.forward() if given["Signature"] == expected else Answer(403)

    signing = {"rest.sigv4-enabled": "true", "rest.signing-region": "eu-west-1"}
    through(check, "optimize", "lake.signed.a b.t", **signing)
    through(check, "tables", "lake", **signing)


def test_vended_credentials_win_and_are_renewed(client, through, table, s3):
    fragmented(client, table)
    used = []

    def vend(call):
        answer = call.forward()
        if call.method != "GET" or "/tables/" not in call.path:
            return answer
        role = aws("sts", s3).assume_role(
            RoleArn="arn:minio:iam:::role/any", RoleSessionName="test"
        )["Credentials"]
        config = {
            "s3.access-key-id": role["AccessKeyId"],
            "s3.secret-access-key": role["SecretAccessKey"],
            "s3.session-token": role["SessionToken"],
            "s3.session-token-expires-at-ms": str(int(time.time() * 1000) + 2000),
        }
        other = {
            "prefix": "s3",
            "config": {"s3.access-key-id": "other", "s3.secret-access-key": "wrong"},
        }
        return Answer.of(
            json.loads(answer.body)
            | {"storage-credentials": [other, {"prefix": "s3://lake/rest", "config": config}]}
        )

    def watch(call):
        used.append(call.headers["Authorization"].split("Credential=")[1].split("/")[0])
        time.sleep(1.2 if len(used) == 1 else 0)
        return call.forward()

    with proxy(s3, watch) as url:
        wrong = {"s3.endpoint": url, "s3.access-key-id": "own", "s3.secret-access-key": "wrong"}
        assert len(through(vend, "scan", table, **wrong)[0]) == 3
    assert len(set(used)) > 1
