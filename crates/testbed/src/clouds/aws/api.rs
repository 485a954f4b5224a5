//! The few actions of STS, EC2 and Auto Scaling that concern a node, in AWS's query protocol.

use super::account::{ACCOUNT, INTERFACE, ROLE};
use super::signature;
use crate::clouds::machine::Machine;
use crate::http::Request;

/// A status, a code and a message.
type Refusal = (u16, &'static str, String);

/// Returns the status and the XML body.
pub(super) fn answer(machine: &mut Machine, request: &Request) -> (u16, String) {
    let action = request.parameter("Action").unwrap_or_default();
    let (service, version) = match action.as_str() {
        "GetCallerIdentity" => ("sts", "2011-06-15"),
        "DescribeLifecycleHooks" | "CompleteLifecycleAction" => ("autoscaling", "2011-01-01"),
        _ => ("ec2", "2016-11-15"),
    };
    let is_ec2 = service == "ec2";
    let is_form = request.header("content-type").is_some_and(|kind| kind.contains("x-www-form-urlencoded"));
    let outcome = if let Err(error) = signature::check(request, service, &machine.region) {
        Err((403, "SignatureDoesNotMatch", error.to_string()))
    } else if !is_form || request.parameter("Version").as_deref() != Some(version) {
        Err((400, "InvalidAction", format!("Could not find operation {action} for this version")))
    } else if machine.denied_actions.contains(&action) {
        Err((403, if is_ec2 { "UnauthorizedOperation" } else { "AccessDenied" }, "You are not authorized.".into()))
    } else {
        act(machine, &action, &|name| request.parameter(name).unwrap_or_default())
    };
    let namespace = format!("http://{service}.amazonaws.com/doc/{version}/");
    let (status, body) = match outcome {
        Ok(result) => {
            let result = if is_ec2 { result } else { format!("<{action}Result>{result}</{action}Result>") };
            (200, format!(r#"<{action}Response xmlns="{namespace}">{result}</{action}Response>"#))
        }
        Err((status, code, message)) => {
            let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
            match is_ec2 {
                true => (status, format!("<Response><Errors>{error}</Errors></Response>")),
                false => (status, format!(r#"<ErrorResponse xmlns="{namespace}">{error}</ErrorResponse>"#)),
            }
        }
    };
    (status, format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{body}"))
}

fn act(machine: &mut Machine, action: &str, parameter: &dyn Fn(&str) -> String) -> Result<String, Refusal> {
    let invalid = |message: String| Err((400, "ValidationError", message));
    match action {
        "GetCallerIdentity" => Ok(format!(
            "<Arn>arn:aws:sts::{ACCOUNT}:assumed-role/{ROLE}/{}</Arn><Account>{ACCOUNT}</Account>",
            machine.id
        )),
        "DescribeInstances" => instance(machine, &parameter("InstanceId.1")),
        "DescribeInstanceTypes" => instance_type(&parameter("InstanceType.1")),
        "AssignIpv6Addresses" if parameter("NetworkInterfaceId") != INTERFACE => {
            Err((400, "InvalidNetworkInterfaceID.NotFound", "The networkInterface ID does not exist".into()))
        }
        "AssignIpv6Addresses" if parameter("Ipv6PrefixCount") == "1" => {
            let prefix = format!("2001:db8:0:7:{}::/80", machine.ipv6_prefixes.len() + 1);
            machine.ipv6_prefixes.push(prefix.clone());
            Ok(format!("<assignedIpv6PrefixSet><item>{prefix}</item></assignedIpv6PrefixSet>"))
        }
        "DescribeLifecycleHooks" | "CompleteLifecycleAction" if parameter("AutoScalingGroupName") != machine.group => {
            invalid(format!("Group {} not found", parameter("AutoScalingGroupName")))
        }
        "DescribeLifecycleHooks" => {
            let hooks = machine.hook.iter().filter(|&hook| *hook == parameter("LifecycleHookNames.member.1"));
            let members = hooks.map(|hook| format!("<member><LifecycleHookName>{hook}</LifecycleHookName></member>"));
            Ok(format!("<LifecycleHooks>{}</LifecycleHooks>", members.collect::<String>()))
        }
        "CompleteLifecycleAction" => {
            let (hook, instance) = (parameter("LifecycleHookName"), parameter("InstanceId"));
            if !["CONTINUE", "ABANDON"].contains(&parameter("LifecycleActionResult").as_str()) {
                return invalid("Valid values for LifecycleActionResult are CONTINUE and ABANDON".into());
            }
            if !machine.is_held_at_hook || machine.hook != Some(hook) || instance != machine.id {
                return invalid(format!("No active Lifecycle Action found with instance ID {instance}"));
            }
            machine.is_held_at_hook = false;
            Ok(String::new())
        }
        _ => Err((400, "InvalidAction", format!("The action {action} is not valid for this web service."))),
    }
}

fn instance(machine: &mut Machine, id: &str) -> Result<String, Refusal> {
    let counts_down = |times: &mut usize| times.checked_sub(1).map(|left| *times = left).is_some();
    if id != machine.id || counts_down(&mut machine.times_not_found) {
        return Err((400, "InvalidInstanceID.NotFound", format!("The instance ID '{id}' does not exist")));
    }
    let name = match counts_down(&mut machine.times_unnamed) {
        true => "<privateDnsName/>".into(),
        false => format!("<privateDnsName>{}</privateDnsName>", machine.private_dns_name()),
    };
    // Each interface has an element of that name too, and nothing says which comes first.
    let interface = "<item><privateDnsName>ip-10-77-9-9.ec2.internal</privateDnsName></item>";
    let item = format!("<networkInterfaceSet>{interface}</networkInterfaceSet><instanceId>{id}</instanceId>{name}");
    Ok(format!("<reservationSet><item><instancesSet><item>{item}</item></instancesSet></item></reservationSet>"))
}

fn instance_type(name: &str) -> Result<String, Refusal> {
    let gpu = "<gpuInfo><gpus><item><count>1</count><manufacturer>NVIDIA</manufacturer></item></gpus></gpuInfo>";
    // The most interfaces on each network card, the default card, and the addresses of an interface.
    let (cards, default, addresses, gpu): (&[usize], _, _, _) = match name {
        "m5.large" => (&[3], 0, 10, ""),
        "g4dn.xlarge" => (&[3], 0, 10, gpu),
        "p4d.24xlarge" => (&[15; 4], 0, 50, gpu),
        "z99.metal" => (&[2, 5], 1, 8, ""),
        _ => {
            let message = format!("The following supplied instance types do not exist: [{name}]");
            return Err((400, "InvalidInstanceType", message));
        }
    };
    let most = |count: usize| format!("<maximumNetworkInterfaces>{count}</maximumNetworkInterfaces>");
    let card = |index| format!("<item><networkCardIndex>{index}</networkCardIndex>{}</item>", most(cards[index]));
    let network = format!(
        "<networkCards>{}</networkCards><defaultNetworkCardIndex>{default}</defaultNetworkCardIndex>{}\
         <ipv4AddressesPerInterface>{addresses}</ipv4AddressesPerInterface>",
        (0..cards.len()).map(card).collect::<String>(),
        most(cards.iter().sum()),
    );
    let item = format!("<instanceType>{name}</instanceType><networkInfo>{network}</networkInfo>{gpu}");
    Ok(format!("<instanceTypeSet><item>{item}</item></instanceTypeSet>"))
}
