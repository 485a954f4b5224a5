//! `nodeup eks get-token`, beside the AWS CLI and before the checks of the mock.

use std::process::Command;
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use nodeup_testbed::aws_cli;
use nodeup_testbed::clouds::{Cloud, MockCloud};
use nodeup_testbed::program::Run;
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Iso8601;
use url::Url;

use crate::world::NODEUP;

/// One of each partition.
const REGIONS: [&str; 8] = [
    "us-east-1",
    "cn-north-1",
    "us-gov-west-1",
    "us-iso-east-1",
    "us-isob-east-1",
    "eu-isoe-west-1",
    "us-isof-south-1",
    "eusc-de-east-1",
];

fn get_token(command: &mut Command, region: &str) -> Value {
    let printed = command.args(["eks", "get-token", "--cluster-name", "shop_1", "--region", region]).text().unwrap();
    serde_json::from_str(&printed).unwrap()
}

fn url(credential: &Value) -> String {
    let encoded = credential["status"]["token"].as_str().unwrap().strip_prefix("k8s-aws-v1.").unwrap();
    String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(encoded).unwrap()).unwrap()
}

#[test]
fn a_token_of_the_instances_role_passes_the_checks_of_eks_and_no_altered_one_does() {
    let cloud = MockCloud::start(Cloud::Aws).unwrap();
    let variables = cloud.environment().into_iter().filter(|(name, _)| name.contains("EC2"));
    let url = url(&get_token(Command::new(NODEUP).env_clear().envs(variables), "eu-west-1"));
    let verify = |url: &str, cluster| {
        let token = format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(url));
        cloud.verify_eks_token(&token, cluster).map_err(|error| error.to_string())
    };
    verify(&url, "shop_1").unwrap();
    assert!(verify(&url, "shop_2").unwrap_err().contains("does not match"));
    for (old, new, refusal) in [
        ("Signature=", "Signature=0", "does not match"),
        ("Expires=60", "Expires=900", "is not 60"),
        ("%3Bx-k8s-aws-id", "", "signed headers"),
        ("Action=", "x-k8s-aws-id=shop_1&Action=", "not allowed"),
        ("Action=", "Version=2011-06-15&Action=", "repeated"),
        ("sts.eu-west-1.", "sts.", "not of sts.eu-west-1"),
    ] {
        assert!(verify(&url.replace(old, new), "shop_1").unwrap_err().contains(refusal), "{old}");
    }
}

/// The credential with its token taken apart, since the order of the parameters means nothing.
fn meaning(mut credential: Value) -> Value {
    let url = Url::parse(&url(&credential)).unwrap();
    let mut parts: Value = url.query_pairs().collect();
    parts["url"] = url.as_str().split('?').next().into();
    // The AWS CLI reads the clock a second time for this.
    let moment = |text: Value| OffsetDateTime::parse(text.as_str().unwrap(), &Iso8601::DEFAULT).unwrap();
    let life = moment(credential["status"]["expirationTimestamp"].take()) - moment(parts["X-Amz-Date"].clone());
    assert!((life.whole_seconds() - 14 * 60).abs() <= 2, "{life}");
    credential["status"]["token"] = parts;
    credential
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_token_is_the_one_that_the_aws_cli_makes_in_the_same_second() {
    for (index, region) in REGIONS.into_iter().enumerate() {
        let mut variables = vec![
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
            ("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE"),
            ("AWS_SECRET_ACCESS_KEY", "a/secret+key"),
        ];
        variables.extend((index % 2 == 0).then_some(("AWS_SESSION_TOKEN", "a//session+token~==")));
        let mut aws = aws_cli().unwrap();
        aws.envs(variables.clone());
        // Neither program's clock can be set, so nodeup makes tokens for as long as the other runs.
        let (theirs, mut ours) = (thread::spawn(move || meaning(get_token(&mut aws, region))), Vec::new());
        let mut is_last = false;
        while !is_last {
            is_last = theirs.is_finished();
            ours.push(meaning(get_token(Command::new(NODEUP).env_clear().envs(variables.clone()), region)));
            thread::sleep(Duration::from_millis(50));
        }
        let theirs = theirs.join().unwrap();
        let date = |credential: &Value| credential["status"]["token"]["X-Amz-Date"].clone();
        assert_eq!(ours.iter().find(|ours| date(ours) == date(&theirs)), Some(&theirs));
    }
}
