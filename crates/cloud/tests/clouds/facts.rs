use nodeup_plan::{Cloud, Instance};

use crate::World;

#[tokio::test]
async fn each_cloud_describes_its_machine() {
    for world in World::with_metadata() {
        let machine = world.mock.machine();
        let mut expected = Instance {
            cloud_hostname: "worker-1".into(),
            instance_id: machine.id,
            instance_type: machine.kind,
            region: machine.region,
            zone: machine.zone,
            private_ipv4: "10.77.0.11".into(),
            public_ipv4: "198.51.100.7".into(),
            ipv6: "2001:db8:0:7::1".into(),
            ..Instance::default()
        };
        match world.cloud {
            Cloud::Aws => expected.cloud_hostname = "ip-10-77-0-11.eu-west-1.compute.internal".into(),
            Cloud::Azure => {
                expected.azure_resource_id = "/subscriptions/8d10da13-8125-4ba9-a717-bf7490507b3d/resourceGroups/\
                    example.com/providers/Microsoft.Compute/virtualMachineScaleSets/nodes.example.com/virtualMachines/3"
                    .into();
            }
            Cloud::Gce => {
                expected.cloud_hostname = "worker-1.europe-west4-a.c.example-project.internal".into();
                expected.gce_project = "example-project".into();
                expected.gce_instance_name = "worker-1".into();
            }
            Cloud::OpenStack => expected.cloud_hostname = "worker-1.novalocal".into(),
            _ => {}
        }
        assert_eq!(world.instance().await.unwrap(), expected, "{}", world.cloud);
    }
}

/// Retrying every 404 would slow down the look-up of each optional key
/// (<https://github.com/awslabs/amazon-eks-ami/pull/2179>).
#[tokio::test]
async fn what_a_machine_lacks_is_asked_for_once() {
    for world in World::with_metadata() {
        world.mock.change(|machine| {
            machine.private_ipv4 = None;
            machine.public_ipv4 = None;
            machine.ipv6 = None;
        });
        let instance = world.instance().await.unwrap();
        assert_eq!([instance.private_ipv4, instance.public_ipv4, instance.ipv6], ["", "", ""], "{}", world.cloud);
        let mut paths: Vec<_> = world.mock.requests("").into_iter().map(|request| request.path).collect();
        paths.sort();
        assert!(paths.windows(2).all(|pair| pair[0] != pair[1]), "{paths:?}");
    }
}

#[tokio::test]
async fn metal_asks_nobody() {
    let world = World::new(Cloud::Metal);
    assert_eq!(world.instance().await.unwrap(), Instance::default());
    assert!(world.mock.requests("").is_empty());
}

#[tokio::test]
async fn an_old_name_of_a_scaleway_zone_is_translated() {
    let world = World::new(Cloud::Scaleway);
    world.mock.change(|machine| machine.zone = "ams1".into());
    let instance = world.instance().await.unwrap();
    assert_eq!([instance.region, instance.zone], ["nl-ams", "nl-ams-1"]);
}

#[tokio::test]
async fn of_a_host_name_with_two_domains_the_first_counts() {
    let world = World::new(Cloud::Aws);
    world.mock.change(|machine| machine.domains = Some("corp.example eu-west-1.compute.internal".into()));
    assert_eq!(world.instance().await.unwrap().cloud_hostname, "ip-10-77-0-11.corp.example");
}

#[tokio::test]
async fn a_name_that_people_choose_may_have_spaces() {
    for cloud in [Cloud::OpenStack, Cloud::Azure, Cloud::Linode, Cloud::Scaleway] {
        let world = World::new(cloud);
        world.mock.change(|machine| machine.kind = "2 vCPU <4 GB>".into());
        assert_eq!(world.instance().await.unwrap().instance_type, "2 vCPU <4 GB>", "{cloud}");
    }
    let world = World::new(Cloud::OpenStack);
    world.mock.change(|machine| machine.zone = "Hall B".into());
    assert_eq!(world.instance().await.unwrap().zone, "Hall B");
}
