//! How many pods the VPC CNI has addresses for.

use nodeup_types::{Origin, Problems};

use super::expression;
use crate::node::Node;

/// The kubelet's own default.
const FALLBACK: i64 = 110;

/// The interfaces of an instance type's default card, and the IPv4 addresses of each.
fn limits(instance_type: &str) -> Option<(i64, i64)> {
    let mut lines = include_str!("instance_types.txt").lines().filter(|line| !line.starts_with('#'));
    let mut words = lines.find(|line| line.split(' ').skip(2).any(|name| name == instance_type))?.split(' ');
    words.next()?.parse().ok().zip(words.next()?.parse().ok())
}

pub fn is_known_instance_type(name: &str) -> bool {
    limits(name).is_some()
}

pub(super) fn of(Node { spec, facts, .. }: Node<'_>, problems: &mut Problems) -> i64 {
    let instance = &facts.instance;
    let stated = (instance.max_enis > 0).then_some((instance.max_enis.into(), instance.ipv4_per_eni.into()));
    let Some((enis, addresses)) = stated.or_else(|| limits(&instance.instance_type)) else {
        if !instance.instance_type.is_empty() {
            let cause = format!("the limits of {} are not known, so maxPods is {FALLBACK}", instance.instance_type);
            let remedy = "allow ec2:DescribeInstanceTypes; or, offline, give `maxEnis` and `ipv4PerEni` in --facts";
            problems.warn(&Origin::key("spec.kubelet.config.maxPods"), cause, remedy);
        }
        return FALLBACK;
    };
    // Each interface keeps one address for itself, and two pods are on the host's network.
    let plain = enis.saturating_mul(addresses - 1).saturating_add(2).min(i32::MAX.into());
    let Some(text) = &spec.max_pods_expression else { return plain };
    let variables = [("default_enis", enis), ("ips_per_eni", addresses), ("max_pods", plain)];
    let cause = match expression::evaluate(text, &variables) {
        Ok(value) if (1..=i32::MAX.into()).contains(&value) => return value,
        Ok(value) => format!("it gives {value}"),
        Err(cause) => cause,
    };
    let remedy = "write arithmetic, comparisons and `?:` over default_enis, ips_per_eni and max_pods";
    problems.warn(&text.origin, format!("this is passed over, and maxPods is {plain}, because {cause}"), remedy);
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_has_whole_names_only() {
        assert_eq!(
            ["m5.large", "p5.48xlarge", "m5", "3", ""].map(limits),
            [Some((3, 10)), Some((2, 50)), None, None, None]
        );
    }
}
