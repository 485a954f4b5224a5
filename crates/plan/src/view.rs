//! How a plan's files are shown, without their secrets.

use nodeup_types::NodePath;

use crate::{Body, Bootstrap, Content, Entry, File, Issued, Leaf, Plan, Source, Trust, View};

impl Plan {
    pub fn view(&self, path: &NodePath, entry: &Entry) -> View {
        match entry {
            Entry::Link(target) => View::Link(target.to_string()),
            Entry::Directory => self.directory_access.get(path).cloned().map_or(View::Directory, View::OwnedDirectory),
            Entry::File(file) => View::File {
                mode: file.mode,
                owner: file.owner.clone(),
                group: file.group.clone(),
                body: self.file_body(file),
            },
        }
    }

    pub fn file_body(&self, file: &File) -> Body {
        match &file.content {
            Content::Text(text) if file.shows_whole => Body::of_file(text.as_bytes(), true),
            content => self.body(content),
        }
    }

    pub fn body(&self, content: &Content) -> Body {
        match content {
            Content::Text(text) => Body::of_text(text),
            Content::Template(template) => Body::of_text(&template.masked()),
            Content::Binary(bytes) => Body::of_bytes(&bytes.0),
            Content::Issued { name, part: Issued::Certificate } => {
                let issuer = if self.leaf(name).is_some() { "issued on the node" } else { "from kops-controller" };
                Body::Summary(format!("the certificate {name}, {issuer}"))
            }
            Content::Stored(_) if content.is_secret() => Body::Secret,
            Content::Stored(stored) => Body::Summary(stored.reference.clone()),
            Content::Secret(_) | Content::BootstrapKubeconfig | Content::Issued { .. } => Body::Secret,
            Content::Sourced { is_secret: true, .. } | Content::ProxyEnvironment { .. } => Body::Secret,
            Content::Sourced { source: source @ Source::Urls { sha256, .. }, .. } => {
                Body::Summary(format!("from {source}, sha256:{sha256}"))
            }
            Content::Sourced { source, .. } => Body::Summary(format!("from {source}")),
            Content::AwaitingDns { text, domain } => Body::of_text(&Content::complete_dns(text, *domain, None)),
            Content::ClusterCa => self.ca_body(),
            Content::Download { name, .. } | Content::EveryMember { name, .. } | Content::Tree { name } => {
                let download = self.downloads.get(name);
                let version = download.and_then(|download| download.version.as_ref());
                let version = version.map(|version| format!(" {version}")).unwrap_or_default();
                let identity = download.map(|download| download.identity()).unwrap_or_default();
                Body::Summary(format!("from {name}{version}, {identity}"))
            }
        }
    }

    pub(crate) fn ca_body(&self) -> Body {
        Body::Summary(match self.bootstrap() {
            Some(Bootstrap::Token { trust: Trust::Bundle(Source::Inline(pem)), .. }) => {
                return Body::of_bytes(pem.expose());
            }
            Some(Bootstrap::Token { trust: Trust::Bundle(source), .. }) => format!("the CA in {source}"),
            Some(Bootstrap::Token { trust: Trust::Pins(pins), .. }) => {
                let pins: Vec<String> = pins.iter().map(|pin| format!("sha256:{pin}")).collect();
                format!("the CA in cluster-info whose key has {}", pins.join(" or "))
            }
            Some(Bootstrap::Kubeconfig(source) | Bootstrap::Direct(source)) => {
                format!("the CA of the kubeconfig in {source}")
            }
            Some(Bootstrap::Enrolled | Bootstrap::Iam { .. } | Bootstrap::Kubeadm | Bootstrap::Founder { .. })
            | None => "the cluster's CA".into(),
        })
    }

    pub(crate) fn leaf(&self, name: &str) -> Option<&Leaf> {
        self.issuance.as_ref()?.certificates.get(name)
    }

    pub(crate) fn bootstrap(&self) -> Option<&Bootstrap> {
        self.join.as_ref().map(|join| &join.bootstrap)
    }

    pub fn server(&self) -> Option<&str> {
        match self.bootstrap()? {
            Bootstrap::Token { server, .. } | Bootstrap::Founder { server } => Some(server),
            _ => None,
        }
    }
}
