//! Azurite, Microsoft's emulator of Azure Blob Storage.

use std::error::Error;
use std::path::Path;
use std::process::Command;

use cenote_store::object_store::ClientOptions;
use cenote_store::object_store::azure::{AzureAccessKey, AzureAuthorizer, AzureCredential};
use cenote_store::object_store::client::{
    HttpConnector, HttpRequest, HttpRequestBody, ReqwestConnector,
};
use cenote_store::{Store, block_on};

use crate::child::{ChildServer, as_settings};

const ACCOUNT: &str = "dummy";
const CONTAINER: &str = "cenote";

/// An Azurite with one container. Keep it in a local variable: a `static` is never dropped.
pub struct Azurite(ChildServer);

impl Azurite {
    /// The dummy account key: `dummy-secret` in Base64.
    pub const SECRET: &str = "ZHVtbXktc2VjcmV0";

    /// Starts the `azurite-blob` that `CENOTE_TEST_AZURITE` names, or panics.
    pub fn start() -> Self {
        let configure = |command: &mut Command, port: u16, _: &Path| {
            command
                .args(["--blobHost", "127.0.0.1", "--blobPort", &port.to_string()])
                .args(["--disableTelemetry", "--inMemoryPersistence", "--silent"])
                .env("AZURITE_ACCOUNTS", format!("{ACCOUNT}:{}", Self::SECRET));
        };
        let azurite = Self(ChildServer::start("CENOTE_TEST_AZURITE", configure, "/", |answer| {
            answer.contains("Azurite-Blob")
        }));
        block_on(azurite.create_container()).expect("a container");
        azurite
    }

    /// `http://127.0.0.1:PORT/ACCOUNT`.
    pub fn endpoint(&self) -> String {
        format!("{}/{ACCOUNT}", self.0.endpoint())
    }

    /// An `az://container/prefix` that no earlier call gave.
    pub fn fresh_url(&self) -> String {
        format!("az://{CONTAINER}/{}", self.0.fresh_prefix())
    }

    /// An empty store at a [`fresh_url`](Self::fresh_url).
    pub fn fresh_store(&self) -> Store {
        Store::open_with(&self.fresh_url(), &self.settings()).expect("valid settings")
    }

    /// Settings for `Store::open_with`.
    pub fn settings(&self) -> Vec<(String, String)> {
        as_settings(self.env())
    }

    /// The environment that points a child process at this server.
    pub fn env(&self) -> Vec<(String, String)> {
        [
            ("AZURE_STORAGE_ENDPOINT", &*self.endpoint()),
            ("AZURE_STORAGE_ACCOUNT_NAME", ACCOUNT),
            ("AZURE_STORAGE_ACCOUNT_KEY", Self::SECRET),
        ]
        .map(|(name, value)| (name.into(), value.into()))
        .into()
    }

    async fn create_container(&self) -> Result<(), Box<dyn Error + Send + Sync>> {
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = "PUT".parse()?;
        *request.uri_mut() =
            format!("{}/{CONTAINER}?restype=container", self.endpoint()).parse()?;
        let credential = AzureCredential::AccessKey(AzureAccessKey::try_new(Self::SECRET)?);
        AzureAuthorizer::new(&credential, ACCOUNT).authorize(&mut request);
        let client =
            ReqwestConnector::default().connect(&ClientOptions::new().with_allow_http(true))?;
        let status = client.execute(request).await?.status();
        if status.is_success() { Ok(()) } else { Err(format!("Azurite answered {status}").into()) }
    }
}
