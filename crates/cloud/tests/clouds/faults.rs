use std::time::Duration;

use nodeup_fetch::Retryable;
use nodeup_plan::{Cloud, InstanceNeeds};
use nodeup_testbed::clouds::Fault;

use crate::{World, assert_permanent};

/// A metadata service may answer 404 in a machine's first seconds
/// (<https://github.com/awslabs/amazon-eks-ami/pull/1970>).
#[tokio::test]
async fn a_service_that_starts_with_404_is_waited_for_and_loses_no_optional_fact() {
    for world in World::with_metadata() {
        let expected = world.instance().await.unwrap();
        world.mock.inject_for("", Fault::Status(404), Duration::from_millis(300));
        assert_eq!(world.instance().await.unwrap(), expected, "{}", world.cloud);
    }
    let world = World::new(Cloud::Aws);
    world.mock.inject("instance-identity", Fault::Status(404), 2);
    assert_eq!(world.instance().await.unwrap().public_ipv4, "198.51.100.7");
    assert_eq!(world.mock.requests("public-ipv4").len(), 1, "an optional key was asked for too early");
}

#[tokio::test]
async fn transient_faults_are_retried() {
    for fault in [Fault::Status(410), Fault::Status(429), Fault::Status(503), Fault::HangUp] {
        for world in World::with_metadata() {
            world.mock.inject("", fault, 1);
            assert_eq!(world.instance().await.unwrap().instance_id, world.mock.machine().id, "{fault:?}");
        }
    }
}

#[tokio::test]
async fn a_fault_at_an_optional_key_is_not_taken_for_its_absence() {
    let mut world = World::new(Cloud::Aws);
    world.silence = Duration::from_secs(1);
    world.mock.inject("public-ipv4", Fault::Status(500), 1);
    world.mock.inject("public-ipv4", Fault::Silence, 1);
    assert_eq!(world.instance().await.unwrap().public_ipv4, "198.51.100.7");
}

#[tokio::test]
async fn a_lost_session_is_opened_again() {
    for (cloud, key) in [(Cloud::Aws, "instance-identity"), (Cloud::Linode, "/v1/instance")] {
        let world = World::new(cloud);
        world.mock.inject(key, Fault::Status(401), 1);
        world.instance().await.unwrap();
        assert_eq!(world.mock.requests("/token").len(), 2);
    }
}

#[tokio::test]
async fn a_refusal_or_another_server_fails_at_once() {
    for (fault, words) in [(Fault::Status(403), "403 Forbidden"), (Fault::Garbage, "something else")] {
        for world in World::with_metadata() {
            world.mock.inject("", fault, usize::MAX);
            for error in [world.instance().await.unwrap_err(), world.token().await.unwrap_err()] {
                assert_permanent(&error, words);
                assert_permanent(&error, &format!("check that this machine runs on {}", world.cloud));
            }
        }
    }
}

#[tokio::test]
async fn a_timeout_names_the_address_and_the_cause() {
    for mut world in World::with_metadata() {
        world.time_limit = Duration::from_millis(50);
        world.mock.inject("", Fault::Status(503), usize::MAX);
        let error = world.instance().await.unwrap_err();
        let (message, address) = (error.to_string(), world.variable("NODEUP_METADATA_URL"));
        assert!(error.is_retryable() && message.contains(&address) && message.contains("503"), "{error}");
    }
}

#[tokio::test]
async fn metadata_never_goes_through_a_proxy() {
    for mut world in World::with_metadata() {
        let proxy = World::new(Cloud::Metal);
        // Linux takes this address to the mock on 127.0.0.1, but the exception for loopback does not cover it.
        for (_, value) in &mut world.variables {
            *value = value.replace("127.0.0.1", "0.0.0.0");
        }
        world.set("HTTP_PROXY", &proxy.variable("NODEUP_METADATA_URL"));
        world.instance().await.unwrap();
        world.token().await.unwrap();
        assert!(proxy.mock.requests("").is_empty(), "{}", world.cloud);
        if world.cloud == Cloud::Aws {
            let needs = InstanceNeeds { capacity: true, ..InstanceNeeds::default() };
            world.provider().instance(needs).await.unwrap_err();
            assert_eq!(proxy.mock.requests("DescribeInstanceTypes").len(), 1, "EC2's API does go through it");
        }
    }
}
