/// The release of kops-controller that a token is for. No config says which one runs, and on Azure their tokens differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenForm {
    Current,
    Kops136,
}
