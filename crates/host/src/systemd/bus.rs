//! systemd's D-Bus interface.

use futures_util::future::try_join_all;
use nodeup_types::UnitName;
use tokio::sync::Semaphore;
use zbus::wire::{DynamicType, OwnedVariant, Variant};
use zbus::{Connection, Message, connection};

use super::systemctl::{CALL_TIMEOUT, Properties};

const SYSTEMD: &str = "org.freedesktop.systemd1";
const CONNECT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);
/// The bus allows a connection 128 calls that await their answers.
pub(super) const MAX_IN_FLIGHT: usize = 64;

pub(super) struct Bus {
    connection: Connection,
    permits: Semaphore,
}

impl Bus {
    /// Connects to the system bus. On systemd's private socket, the sender has a name that zbus rejects.
    pub(super) async fn connect() -> Result<Self, String> {
        let connecting = connection::Builder::system().method_timeout(CALL_TIMEOUT).build();
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await.map_err(|_| "it does not answer")?;
        Ok(Self { connection: connected.map_err(describe)?, permits: Semaphore::new(MAX_IN_FLIGHT) })
    }

    pub(super) async fn properties(
        &self,
        unit: &UnitName,
        of_unit: &[&'static str],
        of_service: &[&'static str],
    ) -> Result<Properties, String> {
        let path = object_path(unit);
        let names = of_unit.iter().map(|name| ("Unit", *name)).chain(of_service.iter().map(|name| ("Service", *name)));
        let read = async |(interface, name): (&str, &'static str)| {
            let reply = self
                .call(&path, "org.freedesktop.DBus.Properties", "Get", &(format!("{SYSTEMD}.{interface}"), name))
                .await?;
            let value: OwnedVariant = reply.body().deserialize().map_err(describe)?;
            Ok::<_, String>((name, as_text(&value)))
        };
        Ok(try_join_all(names.map(read)).await?.into_iter().collect())
    }

    pub(super) async fn call(
        &self,
        path: &str,
        interface: &str,
        method: &str,
        body: &(impl serde::Serialize + DynamicType),
    ) -> Result<Message, String> {
        let _permit = self.permits.acquire().await;
        self.connection.call_method(Some(SYSTEMD), path, Some(interface), method, body).await.map_err(describe)
    }
}

fn describe(error: zbus::Error) -> String {
    match error {
        zbus::Error::MethodError(_, Some(message), _) => message,
        other => other.to_string(),
    }
}

/// Reading a property at this path loads the unit.
fn object_path(unit: &UnitName) -> String {
    let escape = |(index, byte): (usize, u8)| match byte {
        b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        b'0'..=b'9' if index > 0 => char::from(byte).to_string(),
        _ => format!("_{byte:02x}"),
    };
    format!("/org/freedesktop/systemd1/unit/{}", unit.as_str().bytes().enumerate().map(escape).collect::<String>())
}

fn as_text(value: &Variant<'_>) -> String {
    match value {
        Variant::Str(text) => text.to_string(),
        Variant::Bool(flag) => if *flag { "yes" } else { "no" }.into(),
        Variant::U8(byte) => format!("{byte:02x}"),
        Variant::I32(number) => number.to_string(),
        Variant::U32(number) => number.to_string(),
        Variant::U64(number) => number.to_string(),
        // An invocation ID is bytes; a dependency list is names.
        Variant::Array(items) => {
            let separator = if matches!(items.iter().next(), Some(Variant::U8(_))) { "" } else { " " };
            items.iter().map(as_text).collect::<Vec<_>>().join(separator)
        }
        // A job is its ID and its path.
        Variant::Structure(fields) => fields.fields().first().map(as_text).unwrap_or_default(),
        _ => String::new(),
    }
}
