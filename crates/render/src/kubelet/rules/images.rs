//! How images are pulled and removed.

use super::context::Rules;

pub(super) fn thresholds(rules: &mut Rules<'_>) {
    let names = ["imageGCLowThresholdPercent", "imageGCHighThresholdPercent"];
    let (low, high) = (rules.integer(names[0]).unwrap_or(80), rules.integer(names[1]).unwrap_or(85));
    if low >= high {
        let cause = format!("{} is {low}, and has to be below {}, which is {high}", names[0], names[1]);
        rules.refuse(&names, cause, "set both, the low one lower");
    }
}

pub(super) fn ages(rules: &mut Rules<'_>) {
    let least = rules.seconds("imageMinimumGCAge").unwrap_or(120.0);
    if rules.release >= (1, 30) && rules.seconds("imageMaximumGCAge").is_some_and(|most| most <= least.max(0.0)) {
        let cause = format!("this has to be above imageMinimumGCAge, which is {least}s, and above 0");
        rules.refuse(&["imageMaximumGCAge"], cause, "raise it");
    }
}

pub(super) fn parallel_pulls(rules: &mut Rules<'_>) {
    if rules.boolean("serializeImagePulls") == Some(true) && rules.integer("maxParallelImagePulls") > Some(1) {
        let cause = "the kubelet cannot pull in parallel while serializeImagePulls is true";
        rules.refuse(&["maxParallelImagePulls"], cause, "set `serializeImagePulls: false`");
    }
}

pub(super) fn preloaded(rules: &mut Rules<'_>) {
    let (list, policy) = ("preloadedImagesVerificationAllowlist", "imagePullCredentialsVerificationPolicy");
    if rules.release < (1, 33) || rules.gates.is_on("KubeletEnsureSecretPulledImages") == Some(false) {
        return;
    }
    if rules.get(list).is_some() && rules.text(policy) != Some("NeverVerifyAllowlistedImages") {
        let remedy = format!("set `{policy}: NeverVerifyAllowlistedImages`");
        rules.refuse(&[list], "the kubelet refuses this list with any other policy", remedy);
    }
    for item in rules.items(list).iter().filter(|item| item.text().is_some_and(|text| !is_pattern(text))) {
        let cause = "the kubelet wants an image's name without a tag or a digest, or the start of one and `/*`";
        rules.problems.error(&item.origin, cause, "write it as in registry.example/app or registry.example/*");
    }
}

fn is_pattern(text: &str) -> bool {
    let is_valid = match text.strip_suffix("/*") {
        Some(start) => !start.is_empty() && !start.contains('*'),
        None => {
            let last = text.rsplit('/').next().unwrap_or_default();
            !last.is_empty()
                && !text.contains(['*', ' '])
                && !last.contains(|it: char| ":@".contains(it) || it.is_uppercase())
        }
    };
    is_valid && text == text.trim()
}
