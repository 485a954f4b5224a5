//! Who a credential stands for.

use nodeup_types::Invalid;

const NODE_PREFIX: &str = "system:node:";
const NODES: &str = "system:nodes";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
}

impl User {
    /// The name of the node that it is.
    pub fn node_name(&self) -> Option<&str> {
        self.name.strip_prefix(NODE_PREFIX)
    }

    /// The API server gives a node's rights to no other user. An empty `node` is one whose name is not known yet.
    pub fn check_is_node(&self, node: &str) -> Result<(), Invalid> {
        let wanted = format!("{NODE_PREFIX}{}", if node.is_empty() { "NAME" } else { node });
        let remedy = match self.node_name() {
            Some(name) if name != node && !node.is_empty() => {
                format!("give this node its own, or set `node.name: {name}`")
            }
            Some(_) if self.groups.iter().any(|group| group == NODES) => return Ok(()),
            Some(_) => {
                let cause = format!("the kubelet's credential is for {}, but not in the group {NODES}", self.name);
                return Err(Invalid::new(cause, "issue it with that group, which in a certificate is the O"));
            }
            None => "give it a node's or, if this one is for bootstrapping, remove `cluster.joinBy`".into(),
        };
        Err(Invalid::new(
            format!("the kubelet's credential is for {:?}, and has to be for {wanted}", self.name),
            remedy,
        ))
    }
}
