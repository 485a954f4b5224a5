//! The proxy, for each program that is to use it and for no other.

use nodeup_plan::{Bootstrap, Content, File, Proxy, ProxyUrl, Source};
use nodeup_types::{Mode, NodePath};

use crate::renderer::{BANNER, CONTAINERD_UNIT, KUBELET_UNIT, Renderer, file_with_banner};
use crate::settings::{self, HookForm, ProxyUser};

pub(crate) fn render(renderer: &mut Renderer<'_>) {
    let settings = renderer.settings;
    let Some(proxy) = &settings.proxy else { return };
    let is_for = |user| proxy.users.contains(&user);
    let (for_downloads, for_packages) = (is_for(ProxyUser::Downloads), is_for(ProxyUser::Packages));
    renderer.plan.proxy = Some(Proxy { url: proxy.url.value.clone(), for_downloads, for_packages });
    add_exclusions(renderer, proxy);

    let mut units = Vec::from_iter(is_for(ProxyUser::Kubelet).then_some(KUBELET_UNIT));
    if is_for(ProxyUser::Containerd) {
        // ctr pulls a hook's image itself.
        let containers = renderer.own_hooks().filter(|hook| matches!(hook.form, HookForm::Container(_)));
        units.extend(containers.map(|hook| hook.name.as_str()));
        units.push(CONTAINERD_UNIT);
    }
    let plan = &mut renderer.plan;
    if !units.is_empty() {
        plan.files.insert(NodePath::fixed(Proxy::ENVIRONMENT), environment(&proxy.url, &plan.no_proxy));
    }
    for unit in units {
        let path = Proxy::drop_in(unit);
        plan.files.insert(path, File::text(format!("{BANNER}[Service]\nEnvironmentFile={}\n", Proxy::ENVIRONMENT)));
    }
}

fn add_exclusions(renderer: &mut Renderer<'_>, proxy: &settings::Proxy) {
    let cluster = &renderer.settings.cluster;
    let direct = &mut renderer.plan.no_proxy;
    // An API server that a kubeconfig names is added later, on the node.
    if let Some(Bootstrap::Token { server, .. } | Bootstrap::Founder { server }) = &cluster.bootstrap {
        direct.extend(Proxy::exclusion_for(server).map(str::to_owned));
    }
    let field = renderer.settings.kubelet.config.get("clusterDomain").and_then(|field| field.text());
    let domain = cluster.domain.as_ref().map(|domain| domain.as_str()).or(field).unwrap_or("cluster.local");
    direct.extend([".svc".into(), format!(".{domain}")]);
    direct.extend(proxy.no_proxy.iter().cloned());
}

fn environment(url: &Source, no_proxy: &[String]) -> File {
    let inline = if let Source::Inline(url) = url { ProxyUrl::parse(url.expose()).ok() } else { None };
    match inline {
        Some(url) if url.has_login() => File::secret(url.environment_file(no_proxy)),
        Some(url) => file_with_banner(&url.environment_file(no_proxy)),
        None => {
            File::new(Content::ProxyEnvironment { url: url.clone(), no_proxy: no_proxy.to_vec() }).mode(Mode::PRIVATE)
        }
    }
}
