//! A registry whose mirrors, trust or login change has to do as well afterwards as before.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use nodeup_host::images::{self, Login};
use nodeup_host::{containers, facts};
use nodeup_plan::{CONTAINERD_UNIT, HOSTS_DIRECTORY, Image, KUBELET_UNIT, Tree};
use nodeup_types::NodePath;

use crate::registries::manifest::{Answer, Reason, RegistryClient};
use crate::registries::route::{self, Host, NO_REGISTRY};
use crate::registries::{self, ImageConfig, providers, split_image};
use crate::state::{Rank, RegistryBaseline};
use crate::{Context, Error};

const TIME_LIMIT: Duration = Duration::from_secs(5);
const PULL_TIME_LIMIT: Duration = Duration::from_secs(30);
const AT_ONCE: usize = 16;
const IMAGES_OF_A_REGISTRY: usize = 3;
/// This is asked of a registry of which the node has no image. That shows whether a registry is there at all.
const PROBE: &str = "/nodeup/probe:1";

/// containerd's files at one time.
struct View<'a> {
    context: &'a Context<'a>,
    settings: ImageConfig,
}

struct Search {
    rank: Rank,
    /// What each host said that did not have the image, by its URL.
    misses: Vec<(String, Rank, String)>,
    has_only_mirrors: bool,
}

pub(super) async fn before(old: &Context<'_>, new: &Context<'_>) -> BTreeMap<String, RegistryBaseline> {
    let was_node = old.plan.join.is_some() || facts::is_running(old.root, KUBELET_UNIT);
    let (old, new) = (View::of(old), View::of(new));
    let is_reached_alike = old.shared_settings() == new.shared_settings();
    let mut images = samples(&new).await;
    images.retain(|image| !is_reached_alike || old.route(image) != new.route(image));
    let look = async |image: String| {
        if !was_node {
            return (image, RegistryBaseline::default());
        }
        let Search { rank, misses, .. } = old.search(&image).await;
        let dead = misses.into_iter().filter(|(_, rank, _)| *rank == Rank::Dead).map(|(url, ..)| url).collect();
        (image, RegistryBaseline { rank: Some(rank), dead })
    };
    stream::iter(images).map(look).buffer_unordered(AT_ONCE).collect().await
}

pub(super) async fn check(
    context: &Context<'_>,
    socket: &NodePath,
    baseline: &BTreeMap<String, RegistryBaseline>,
) -> Result<(), Error> {
    let view = View::of(context);
    let check = async |(image, before): (&String, &RegistryBaseline)| {
        let (registry, is_probe) = (split_image(image).0, image.ends_with(PROBE));
        let registry = if registry == NO_REGISTRY { "any other registry" } else { registry };
        let mut search = view.search(image).await;
        if search.is_worse(before) {
            tokio::time::sleep(TIME_LIMIT / 5).await;
            search = view.search(image).await;
        }
        if !search.is_worse(before) {
            for (url, _, said) in search.misses.iter().filter(|(_, rank, _)| *rank == Rank::Dead) {
                let since = if before.dead.contains(url) { ", as before the change" } else { "" };
                context.report.warn(format!("for {registry}, {url} {said}{since}"));
            }
            if is_probe && search.has_only_mirrors && search.rank == Rank::Answers && before.rank.is_some() {
                context.report.warn(format!(
                    "the node has no image of {registry} to try its mirrors with, and there is no fallback; \
                     check their paths with `nodeup doctor --image IMAGE`"
                ));
            }
            return Ok(());
        }
        // containerd has the last word, since it takes some certificates and logins that this client does not.
        let pulling = tokio::time::timeout(PULL_TIME_LIMIT, registries::pull(context, socket, image));
        if !is_probe && matches!(pulling.await, Ok(Ok(()))) {
            return Ok(());
        }
        let what = if is_probe { format!("no image of {registry} can") } else { format!("{image} cannot") };
        let said: Vec<String> = search.misses.iter().map(|(url, _, said)| format!("{url} {said}")).collect();
        Err(Error::Unhealthy(format!(
            "{what} be pulled: {}; check the registry's mirrors, CA and login",
            said.join(", and ")
        )))
    };
    stream::iter(baseline).map(check).buffered(AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
}

/// A few images of each registry: those that the config or a container needs and, where the registry has settings,
/// any that the node has.
async fn samples(new: &View<'_>) -> Vec<String> {
    let plan = new.context.plan;
    let pulled = plan.images.iter().filter(|(_, image)| **image == Image::Pull).map(|(name, _)| name.clone());
    let mut images: Vec<String> = new.settings.sandbox_image().into_iter().chain(pulled).collect();
    if let Some(socket) = new.context.running_socket() {
        let in_use = containers::images_in_use(socket).await.unwrap_or_default();
        let (used, others): (Vec<_>, Vec<_>) =
            images::list(socket).await.into_iter().partition(|(id, name)| in_use.contains(id) || in_use.contains(name));
        let has_settings = |(_, name): &(_, String)| route::directory(new.context, split_image(name).0).is_some();
        images.extend(used.into_iter().chain(others.into_iter().filter(has_settings)).map(|(_, name)| name));
    }
    let mut chosen = BTreeMap::<String, BTreeSet<String>>::new();
    for image in images {
        let of_registry = chosen.entry(split_image(&image).0.to_owned()).or_default();
        of_registry.extend((of_registry.len() < IMAGES_OF_A_REGISTRY).then_some(image));
    }
    for registry in new.context.planned().list(&NodePath::fixed(HOSTS_DIRECTORY)).iter().map(route::registry_of) {
        chosen.entry(registry).or_insert_with_key(|registry| [format!("{registry}{PROBE}")].into());
    }
    chosen.into_values().flatten().collect()
}

impl Search {
    fn is_worse(&self, before: &RegistryBaseline) -> bool {
        let is_dead_anew = self.misses.iter().any(|(url, ..)| !before.dead.contains(url));
        Some(self.rank) < before.rank || (self.rank == Rank::Dead && self.has_only_mirrors && is_dead_anew)
    }
}

impl<'a> View<'a> {
    fn of(context: &'a Context<'a>) -> Self {
        Self { context, settings: ImageConfig::read(context) }
    }

    /// What bears on every registry.
    fn shared_settings(&self) -> impl PartialEq + use<'a> {
        let mut proxies = self.context.planned().environment(CONTAINERD_UNIT);
        proxies.retain(|name, _| name.to_ascii_lowercase().ends_with("_proxy"));
        (proxies, Vec::from_iter(self.context.plan.trusted_cas.iter().map(|path| self.context.planned().read(path))))
    }

    /// What bears on the pull of this image.
    fn route(&self, image: &str) -> impl PartialEq + use<'a> {
        let details = |host: Host| {
            let files = host.cas.iter().chain(&host.client).map(|path| self.context.planned().read(path));
            (Vec::from_iter(files), self.settings.login(&host.address), host)
        };
        let hosts = route::of(self.context, split_image(image).0).unwrap_or_default();
        (hosts.into_iter().map(details).collect::<Vec<_>>(), providers::matching(self.context, image))
    }

    /// Asks the hosts in their order, as containerd does.
    async fn search(&self, image: &str) -> Search {
        let (registry, enough) =
            (split_image(image).0, if image.ends_with(PROBE) { Rank::Answers } else { Rank::Resolves });
        let hosts = route::of(self.context, registry).unwrap_or_default();
        let has_only_mirrors = hosts.iter().all(|host| host.is_mirror);
        let mut search = Search { rank: Rank::Dead, misses: Vec::new(), has_only_mirrors };
        let offer = providers::ask(self.context, image).await.into_iter().find_map(Result::ok);
        let recipients =
            offer.as_ref().map(|offer| registries::recipients(&hosts, &offer.patterns)).unwrap_or_default();
        for host in &hosts {
            if host.address == NO_REGISTRY {
                search.rank = Rank::Answers;
                break;
            }
            let is_recipient = recipients.iter().any(|it| it.as_ref().is_none_or(|address| *address == host.address));
            let offered = offer.as_ref().filter(|_| is_recipient).map(|offer| &offer.login);
            let (rank, said) = self.ask(host, offered, image).await;
            search.rank = search.rank.max(rank.min(enough));
            if rank >= enough {
                break;
            }
            search.misses.push((host.url(), rank, said));
        }
        search
    }

    async fn ask(&self, host: &Host, offered: Option<&Login>, image: &str) -> (Rank, String) {
        let own = self.settings.login(&host.address);
        let asking = async {
            RegistryClient::new(self.context, host, offered.or(own.as_ref()), TIME_LIMIT)?.ask(&host.path, image).await
        };
        match asking.await {
            Ok(Answer::Manifest) => (Rank::Resolves, String::new()),
            Ok(Answer::Unknown) => (Rank::Answers, "does not have it".into()),
            Ok(Answer::Refused(status)) => (Rank::Answers, format!("answers {status}")),
            Ok(Answer::NoRegistry(status)) => (Rank::Dead, format!("answers {status}, and not as a registry")),
            Ok(Answer::Broken(status)) => (Rank::Dead, format!("answers {status}")),
            Err(cause) if cause.reason == Reason::CaAsCertificate => (Rank::Answers, "has a CA's certificate".into()),
            Err(cause) => (Rank::Dead, format!("cannot be asked: {cause}")),
        }
    }
}
