"""Moto rig (S3, SQS, IAM, STS, CloudWatch): namespaced XML, ids and credentials carried in XML, a form upload.

Needs uv.

Moto reads the service name from the Authorization header and does not check the signature, so the script sends a dummy.

True differences, old -> new. Every XML answer changed; the plain object reads and writes (#5-13, 15, 21, 26) did not.
  headers          Content-Type becomes application/xml (S3) or text/xml (the rest), except #2, 3; a Status header is
                   added, except #30, 38, 44; Server gains a second value (S3); x-amz-crc32 removed (#39-45)
  #1, 18, 27, 28   Error/RequestID (#28: RequestId), a constant -> a fresh RequestId; #28 Error/BucketName is filled in
  #1, 27, 28       Error/HostId added (#28: changed)
  #2, 3            the body becomes empty; #2 gains Location
  #4, 24, 25       the namespace gains a trailing slash; #24 Delimiter ("None") removed
  #29-32, 34, 37, 39-41, 43-45  a namespace is added
  #29, 31, 32, 34, 35           CreateDate and Expiration go from seconds or milliseconds to microseconds
  #31, 34          LoginProfile/PasswordResetRequired added; ListAccessKeysResult/UserName removed
  #30, 38, 44      Errors/Error -> Error (#38: RequestId moves up); Error/message added; x-amzn-errortype removed
  #45              the attribute MaximumMessageSize 262144 -> 1048576
  #47              Datapoints/member/SampleCount 3 -> 3.0; ExtendedStatistics removed
  #14, 16, 17, 19, 20, 22, 23, 33, 36, 42, 46  same values: only the headers, element order and whitespace differ
Noise: request, version, upload, message, user and key ids; secret keys and tokens; receipt handles; times.
"""

import gzip
from urllib.parse import urlencode
from xml.etree import ElementTree

from tests.real import rig

NAME = "moto"
VERSIONS = {"old": "5.0.28", "new": "5.2.7"}
READY_PATH = "/moto-api/data.json"
PASSWORD, EMAIL, DB_PASSWORD = "Mo5-erin-sage-6120!", "erin.planted@example.com", "Mo5-db-elm-7743"
SECRETS = [PASSWORD, EMAIL, DB_PASSWORD]
PREEXISTING = {}
CHANGED = set(range(1, 48)) - {*range(5, 14), 15, 21, 26}

S3 = "http://s3.amazonaws.com/doc/2006-03-01/"  # an XML namespace, never fetched
API_VERSIONS = {"iam": "2010-05-08", "sts": "2011-06-15", "sqs": "2012-11-05", "monitoring": "2010-08-01"}


def install(which):
    return rig.uv_install(NAME, VERSIONS[which], "moto[s3]", "flask", "flask-cors")


def serve(env, port, tmp):
    offline = rig.bare_env(tmp, AWS_EC2_METADATA_DISABLED="true")
    rig.run([env / "bin/moto_server", "-H", "127.0.0.1", "-p", str(port)], cwd=tmp, env=offline)


def texts(response, tag):
    return [node.text for node in ElementTree.fromstring(response.data).iterfind(f".//{{*}}{tag}")]


def text(response, tag):
    return texts(response, tag)[0]


def drive(call):
    key_id, extra = "rig", {}

    def signed(service):
        scope = f"{key_id}/20310301/us-east-1/{service}/aws4_request"
        return {"Authorization": f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0"} | extra

    def s3(method, path, expect=200, body=None, headers=None):
        kind = {"Content-Type": "text/plain"} if body else {}
        return call(method, path, expect, body, headers=signed("s3") | kind | (headers or {}))

    def s3_xml(method, path, root, inner):
        body = f'<{root} xmlns="{S3}">{inner}</{root}>'.encode()
        return s3(method, path, 200, body, {"Content-Type": "application/xml"})

    def query(service, action, expect=200, **params):
        form = {"Action": action, "Version": API_VERSIONS[service], **params}
        return call("POST", "/", expect, form=form, headers=signed(service))

    s3("GET", "/shop", 404)
    s3("PUT", "/shop")
    s3_xml("PUT", "/shop?versioning", "VersioningConfiguration", "<Status>Enabled</Status>")
    s3("GET", "/")
    first, second = (s3("PUT", "/shop/prices.txt", 200, b"tea %d\n" % n).headers for n in (2, 3))
    assert s3("GET", f"/shop/prices.txt?versionId={first['x-amz-version-id']}").text == "tea 2\n"
    s3("GET", "/shop/prices.txt", 304, headers={"If-None-Match": second["ETag"]})
    s3("GET", "/shop/prices.txt", 206, headers={"Range": "bytes=0-2"})
    packed = gzip.compress(f"DB_PASSWORD={DB_PASSWORD}\n".encode(), mtime=0)
    s3("PUT", "/shop/db.env", 200, packed, {"Content-Encoding": "gzip"})
    assert DB_PASSWORD in s3("GET", "/shop/db.env", headers={"Accept-Encoding": "gzip"}).text
    call("POST", "/shop", 204, multipart={"key": "logo.bin", "file": ("logo.bin", "image/png", bytes(range(256)))})
    assert s3("GET", "/shop/logo.bin").data == bytes(range(256))
    upload = text(s3("POST", "/shop/big.txt?uploads"), "UploadId")
    etag = s3("PUT", f"/shop/big.txt?partNumber=1&uploadId={upload}", 200, b"one part\n").headers["ETag"]
    s3("GET", f"/shop/big.txt?uploadId={upload}")
    part = f"<Part><PartNumber>1</PartNumber><ETag>{etag}</ETag></Part>"
    s3_xml("POST", f"/shop/big.txt?uploadId={upload}", "CompleteMultipartUpload", part)
    s3("GET", f"/shop/big.txt?uploadId={upload}", 404)
    paging = {"list-type": 2, "max-keys": 2}
    while token := texts(s3("GET", "/shop?" + urlencode(paging)), "NextContinuationToken"):
        paging["continuation-token"] = token[0]
    tags = f"<TagSet><Tag><Key>owner</Key><Value>{EMAIL}</Value></Tag></TagSet>"
    s3_xml("PUT", "/shop/prices.txt?tagging", "Tagging", tags)
    s3("GET", "/shop/prices.txt?tagging")
    s3("GET", "/shop/prices.txt?acl")
    newest = texts(s3("GET", "/shop?versions&prefix=prices"), "VersionId")[0]
    s3_xml("POST", "/shop?delete", "Delete", f"<Object><Key>prices.txt</Key><VersionId>{newest}</VersionId></Object>")
    assert s3("GET", "/shop/prices.txt").text == "tea 2\n"
    s3("GET", "/shop/missing.txt", 404)
    s3("DELETE", "/shop", 409)

    query("iam", "CreateUser", UserName="erin")
    query("iam", "CreateUser", 409, UserName="erin")
    query("iam", "CreateLoginProfile", UserName="erin", Password=PASSWORD)
    key_id = minted = text(query("iam", "CreateAccessKey", UserName="erin"), "AccessKeyId")
    assert text(query("sts", "GetCallerIdentity"), "Arn").endswith("user/erin")  # a stale key id gets a 200 too
    query("iam", "ListAccessKeys", UserName="erin")
    role = query("sts", "AssumeRole", RoleArn="arn:aws:iam::123456789012:role/ci", RoleSessionName="job")
    key_id, extra = text(role, "AccessKeyId"), {"X-Amz-Security-Token": text(role, "SessionToken")}
    assert text(query("sts", "GetCallerIdentity"), "Arn").endswith("ci/job")
    query("iam", "DeleteAccessKey", UserName="erin", AccessKeyId=minted)
    query("iam", "DeleteAccessKey", 404, UserName="erin", AccessKeyId=minted)

    queue = {"QueueUrl": text(query("sqs", "CreateQueue", QueueName="orders"), "QueueUrl")}  # holds the origin
    for _ in range(2):  # the same bytes twice make two messages
        query("sqs", "SendMessage", **queue, MessageBody='{"tea": 2, "note": "a < b & c"}')
    handles = texts(query("sqs", "ReceiveMessage", **queue, MaxNumberOfMessages=5), "ReceiptHandle")
    assert len(handles) == 2
    query("sqs", "DeleteMessage", **queue, ReceiptHandle=handles[1])
    query("sqs", "DeleteMessage", 400, **queue, ReceiptHandle="stale")
    query("sqs", "GetQueueAttributes", **queue, **{"AttributeName.1": "All"})

    points = {}
    for n, value in enumerate((0.1, 0.2, 0.7, 1e-7, 3), 1):
        point = {"MetricName": "price", "Value": value, "Timestamp": f"2020-01-01T00:0{n // 4}:0{n}Z"}
        points |= {f"MetricData.member.{n}.{k}": v for k, v in point.items()}
    query("monitoring", "PutMetricData", Namespace="shop", **points)
    window = {"StartTime": "2020-01-01T00:00:00Z", "EndTime": "2020-01-01T00:05:00Z", "Period": 60}
    window |= {f"Statistics.member.{n}": s for n, s in enumerate(("Average", "Sum", "Minimum", "SampleCount"), 1)}
    query("monitoring", "GetMetricStatistics", Namespace="shop", MetricName="price", **window)


if __name__ == "__main__":
    rig.main(NAME, install, serve, drive)
