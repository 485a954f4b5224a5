//! The kubelet settings that are inherited from the cluster override our defaults, and the config overrides them.

use nodeup_plan::Inherited;
use nodeup_types::Located;

use crate::data::fields_from_json;
use crate::settings::{Data, Fields, Settings};

/// A message about an inherited field names this in place of a key of the config.
const KUBELET_CONFIG: &str = "the ConfigMap kube-system/kubelet-config: ";

pub(crate) fn use_as_defaults(settings: &mut Settings, inherited: &Inherited) {
    let mut kubelet = inherited.kubelet.clone();
    let has_swap = settings.node.swap.as_ref().map(|swap| swap.value);
    let set_by_other_keys = [
        ("clusterDNS", !settings.cluster.dns.is_empty()),
        ("clusterDomain", settings.cluster.domain.is_some()),
        ("failSwapOn", has_swap == Some(true)),
        ("memorySwap", has_swap == Some(false)),
        ("rotateCertificates", settings.cluster.lacks_certificate()),
    ];
    kubelet.retain(|name, _| !set_by_other_keys.contains(&(name, true)));
    settings.kubelet.config =
        merge(fields_from_json(&kubelet, KUBELET_CONFIG), std::mem::take(&mut settings.kubelet.config));
}

/// A null stays, so that it removes our default too.
fn merge(mut lower: Fields, upper: Fields) -> Fields {
    for (name, Located { value, origin }) in upper {
        let value = match (lower.remove(&name).map(|field| field.value), value) {
            (Some(Data::Map(lower)), Data::Map(upper)) if !(upper.is_empty() && name == "evictionHard") => {
                Data::Map(merge(lower, upper))
            }
            (_, value) => value,
        };
        lower.insert(name, Located { value, origin });
    }
    lower
}
