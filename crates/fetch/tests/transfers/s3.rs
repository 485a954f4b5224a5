//! S3's regions and logins, against mocks written from AWS's manuals. The node tests sign for a real S3 server.

use serde_json::json;

use crate::server::{Server, answer, refuse};
use crate::{Home, assert_fails, node, read, workstation};

const URL: &str = "s3://state/a b+c%2Cd";

/// A bucket in eu-west-1. Its private object holds the caller's key ID and session token.
fn store() -> Server {
    Server::start(|request| {
        let scope: Vec<_> = request.header("authorization").split(['=', '/']).collect();
        match request.line.as_str() {
            "GET /state/public" => request.whole(b"public"),
            "GET /nowhere/a" => refuse(404, "NoSuchBucket"),
            _ if scope.len() < 4 => refuse(403, "AccessDenied"),
            _ if scope[3] != "eu-west-1" => answer(301, "").header("x-amz-bucket-region", "eu-west-1"),
            _ if scope[1] == "EXPIRED" => refuse(400, "ExpiredToken"),
            "GET /state/a%20b%2Bc%2Cd" => {
                request.whole(format!("{} {}", scope[1], request.header("x-amz-security-token")).as_bytes())
            }
            _ => refuse(404, "NoSuchKey"),
        }
    })
}

/// A metadata service that takes only IMDSv2. It has no role at first, and then gives keys that have just expired.
fn metadata() -> Server {
    Server::start(|request| {
        let number = request.number;
        let id = if number < 5 { "EXPIRED" } else { "ROLE" };
        let keys =
            json!({"AccessKeyId": id, "SecretAccessKey": "s", "Token": "t", "Expiration": "2100-01-01T00:00:00Z"});
        match request.line.trim_start_matches("GET /latest/meta-data/") {
            "PUT /latest/api/token" => request.whole(b"session"),
            _ if request.header("x-aws-ec2-metadata-token") != "session" => answer(401, ""),
            "placement/region" => request.whole(b"eu-west-1"),
            "iam/security-credentials/" if number > 1 => request.whole(b"nodes"),
            "iam/security-credentials/nodes" => answer(200, keys),
            _ => answer(404, ""),
        }
    })
}

#[tokio::test]
async fn a_buckets_region_is_found_once_and_only_a_missing_key_is_not_found() {
    let store = store();
    let keys = [("AWS_ACCESS_KEY_ID", "ID"), ("AWS_SECRET_ACCESS_KEY", "hunter2"), ("AWS_SESSION_TOKEN", "t")];
    let fetcher = workstation(&[&keys[..], &[("AWS_ENDPOINT_URL_S3", &store.origin)]].concat());
    assert_eq!(read(&fetcher, URL).await.unwrap(), "ID t");
    assert!(read(&fetcher, "s3://state/missing").await.unwrap_err().is_not_found());
    assert_eq!(store.requests().len(), 3);
    assert_fails(&fetcher, "s3://nowhere/a", &["s3://nowhere/a", "NoSuchBucket"]).await;
}

#[tokio::test]
async fn a_node_waits_for_its_role_and_a_workstation_never_asks() {
    let (store, metadata) = (store(), metadata());
    let variables = [("AWS_ENDPOINT_URL", &*store.origin), ("AWS_EC2_METADATA_SERVICE_ENDPOINT", &metadata.origin)];
    assert_eq!(read(&workstation(&variables), "s3://state/public").await.unwrap(), "public");
    assert_fails(&workstation(&variables), URL, &["no AWS login", "AWS_PROFILE"]).await;
    assert!(metadata.seen().is_empty());
    assert_eq!(read(&node(&variables), URL).await.unwrap(), "ROLE t");
    assert!(store.seen().iter().any(|seen| seen.header("authorization").contains("EXPIRED")));
}

#[tokio::test]
async fn a_profile_gives_keys_in_each_of_its_ways() {
    let (store, home) = (store(), Home::new());
    let keys = |id| json!({"Version": 1, "AccessKeyId": id, "SecretAccessKey": "s", "SessionToken": "t"});
    home.write(".aws/credentials", "[default]\naws_access_key_id = FILE\naws_secret_access_key = s\n");
    home.write(
        ".aws/config",
        "[profile process]\ncredential_process = vault 'two words'\n[profile sso]\nsso_session = corp\n\
         [profile lapsed]\nsso_session = old\n",
    );
    home.program("vault", "two words", keys("PROCESS"));
    home.program("aws", "configure export-credentials --format process --profile=sso", keys("SSO"));
    let using = |profile| {
        workstation(&[
            ("AWS_ENDPOINT_URL", &store.origin),
            ("HOME", home.path()),
            ("PATH", home.path()),
            ("AWS_PROFILE", profile),
        ])
    };
    for (profile, expected) in [("", "FILE "), ("process", "PROCESS t"), ("sso", "SSO t")] {
        assert_eq!(read(&using(profile), URL).await.unwrap(), expected);
    }
    assert_fails(&using("lapsed"), URL, &["aws sso login"]).await;
    assert_fails(&using("typo"), "s3://state/public", &["no AWS profile \"typo\""]).await;
}

#[tokio::test]
async fn a_web_identity_and_a_containers_role_give_keys() {
    let (store, home) = (store(), Home::new());
    let issuer = Server::start(|request| {
        if request.body.ends_with("&RoleArn=arn%3Arole&RoleSessionName=nodeup&WebIdentityToken=jwt") {
            request.whole(
                b"<AccessKeyId>WEB</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>",
            )
        } else if request.header("authorization") == "jwt" {
            answer(200, json!({"AccessKeyId": "POD", "SecretAccessKey": "s", "Token": "t"}))
        } else {
            answer(403, "")
        }
    });
    let token = home.write("token", "jwt\n");
    let endpoints = [("AWS_ENDPOINT_URL_S3", &*store.origin), ("AWS_ENDPOINT_URL_STS", &issuer.origin)];
    for (variables, expected) in [
        ([("AWS_WEB_IDENTITY_TOKEN_FILE", &*token), ("AWS_ROLE_ARN", "arn:role")], "WEB t"),
        (
            [("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &token), ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &issuer.url)],
            "POD t",
        ),
    ] {
        assert_eq!(read(&workstation(&[endpoints, variables].concat()), URL).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn another_providers_store_never_gets_the_keys_of_aws() {
    let store = store();
    let mut variables = vec![("AWS_ACCESS_KEY_ID", "AWS"), ("AWS_SECRET_ACCESS_KEY", "s"), ("AWS_SESSION_TOKEN", "t")];
    assert_fails(&workstation(&variables), "hos://state/a", &["S3_ENDPOINT"]).await;
    variables.push(("S3_ENDPOINT", &store.origin));
    assert_fails(&workstation(&variables), URL, &["S3_ACCESS_KEY_ID"]).await;
    variables.extend([("S3_ACCESS_KEY_ID", "OWN"), ("S3_SECRET_ACCESS_KEY", "s"), ("S3_REGION", "eu-west-1")]);
    for scheme in ["s3", "do", "hos", "scw", "linode"] {
        assert_eq!(read(&workstation(&variables), &URL.replace("s3", scheme)).await.unwrap(), "OWN ");
    }
}
