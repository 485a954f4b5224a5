use nodeup_plan::{Cloud, CloudTask, InstanceNeeds};
use nodeup_testbed::clouds::Fault;

use crate::{World, assert_permanent};

const EVERYTHING: InstanceNeeds = InstanceNeeds { capacity: true, primary_interface: true, warming: true };

fn completion() -> CloudTask {
    CloudTask::CompleteLifecycleAction { group: "nodes.example.com".into(), hook: "kops-warmpool".into() }
}

#[tokio::test]
async fn only_what_is_needed_is_asked_for() {
    let world = World::new(Cloud::Aws);
    world.instance().await.unwrap();
    for marker in ["Action=", "security-credentials", "autoscaling", "/mac"] {
        assert!(world.mock.requests(marker).is_empty(), "{marker}");
    }
}

#[tokio::test]
async fn capacity_is_that_of_the_instance_and_not_of_one_card() {
    let world = World::new(Cloud::Aws);
    for (kind, expected) in
        [("m5.large", (3, 10, false)), ("g4dn.xlarge", (3, 10, true)), ("p4d.24xlarge", (60, 50, true))]
    {
        world.mock.change(|machine| machine.kind = kind.into());
        let instance = world.provider().instance(EVERYTHING).await.unwrap();
        assert_eq!((instance.max_enis, instance.ipv4_per_eni, instance.gpu), expected, "{kind}");
        assert_eq!(instance.primary_interface, "ens5");
    }
}

#[tokio::test]
async fn only_a_warmed_state_is_warming() {
    let world = World::new(Cloud::Aws);
    for (state, expected) in [(None, false), (Some("InService"), false), (Some("Warmed:Stopped"), true)] {
        world.mock.change(|machine| machine.lifecycle_state = state.map(str::to_owned));
        assert_eq!(world.provider().instance(EVERYTHING).await.unwrap().warming, expected, "{state:?}");
    }
}

#[tokio::test]
async fn a_refusal_names_its_remedy_and_no_secret() {
    let mut world = World::new(Cloud::Aws);
    world.mock.change(|machine| machine.kind = "z9.huge".into());
    assert_permanent(&world.provider().instance(EVERYTHING).await.unwrap_err(), "do not exist: [z9.huge]");
    world.mock.inject("DescribeInstanceTypes", Fault::Garbage, 1);
    assert_permanent(&world.provider().instance(EVERYTHING).await.unwrap_err(), "got something else");
    world.mock.change(|machine| machine.denied_actions = vec!["DescribeInstanceTypes".into()]);
    assert_permanent(&world.provider().instance(EVERYTHING).await.unwrap_err(), "allow ec2:DescribeInstanceTypes");

    world.time_limit = std::time::Duration::ZERO;
    world.set("AWS_ACCESS_KEY_ID", "ASIAMOCKMOCKMOCKMOCK");
    world.set("AWS_SECRET_ACCESS_KEY", "wrong");
    world.set("AWS_SESSION_TOKEN", "mock//role+secret==");
    let error = world.provider().instance(EVERYTHING).await.unwrap_err().to_string();
    assert!(error.contains("SignatureDoesNotMatch") && !error.contains("secret"), "{error}");

    world.set("AWS_EC2_METADATA_DISABLED", "true");
    assert_permanent(&world.token().await.unwrap_err(), "unset AWS_EC2_METADATA_DISABLED");
}

#[tokio::test]
async fn the_token_waits_for_the_role_and_is_for_the_instances_region() {
    let mut world = World::new(Cloud::Aws);
    world.set("AWS_REGION", "us-east-2");
    world.mock.inject("security-credentials", Fault::Status(404), 2);
    assert_eq!(world.verified_name().await, world.mock.machine().id);
    assert!(world.mock.requests("GetCallerIdentity").is_empty(), "only kops-controller sends it");
}

#[tokio::test]
async fn one_prefix_is_assigned_even_if_the_answer_is_lost() {
    let world = World::new(Cloud::Aws);
    world.mock.inject("AssignIpv6Addresses", Fault::Status(503), 1);
    world.mock.inject("AssignIpv6Addresses", Fault::LostAnswer, 1);
    for _ in 0..2 {
        world.provider().perform(&CloudTask::Ipv6Prefix).await.unwrap();
        assert_eq!(world.mock.machine().ipv6_prefixes.len(), 1);
    }
}

#[tokio::test]
async fn a_lifecycle_hook_is_completed_if_there_is_one() {
    let world = World::new(Cloud::Aws);
    world.provider().perform(&completion()).await.unwrap();
    assert!(world.mock.requests("CompleteLifecycleAction").is_empty());

    world.mock.change(|machine| {
        machine.hook = Some("kops-warmpool".into());
        machine.is_held_at_hook = true;
    });
    // The second time is a reboot, at which nothing waits.
    for _ in 0..2 {
        world.provider().perform(&completion()).await.unwrap();
        assert!(!world.mock.machine().is_held_at_hook);
    }
    let result = world.mock.requests("CompleteLifecycleAction")[0].parameter("LifecycleActionResult");
    assert_eq!(result.unwrap(), "CONTINUE");

    world.mock.change(|machine| machine.denied_actions = vec!["CompleteLifecycleAction".into()]);
    let error = world.provider().perform(&completion()).await.unwrap_err();
    assert_permanent(&error, "allow autoscaling:CompleteLifecycleAction");
}

#[tokio::test]
async fn no_other_cloud_takes_a_task() {
    assert_permanent(&World::new(Cloud::Gce).provider().perform(&CloudTask::Ipv6Prefix).await.unwrap_err(), "only AWS");
}
