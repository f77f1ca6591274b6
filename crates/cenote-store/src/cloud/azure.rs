//! Azure Blob Storage.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::ObjectStore;
use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};

use super::settings::variable;
use super::transport::Transport;
use super::{Settings, bad_settings};
use crate::explain::Explainer;
use crate::location::{Bucket, invalid};
use crate::objects::Connect;

const SECRETS: [Key; 5] =
    [Key::AccessKey, Key::SasKey, Key::Token, Key::ClientSecret, Key::FabricSessionToken];
const IDENTITIES: [Key; 5] = [
    Key::FederatedTokenFile,
    Key::UseAzureCli,
    Key::MsiEndpoint,
    Key::MsiResourceId,
    Key::ObjectId,
];

pub(super) fn open(
    bucket: &Bucket,
    given: &[(String, String)],
    transport: Transport,
) -> io::Result<(Box<dyn Connect>, Explainer)> {
    let mut settings = Settings::<Key>::read(Some("AZURE_"), given)?;
    let mut usual = variable("AZURE_STORAGE_CONNECTION_STRING")
        .map(|text| connection_string(&text))
        .unwrap_or_default();
    for (name, key) in [
        ("AZURE_STORAGE_ACCOUNT", Key::AccountName),
        ("AZURE_STORAGE_KEY", Key::AccessKey),
        ("IDENTITY_ENDPOINT", Key::MsiEndpoint),
    ] {
        usual.extend(variable(name).map(|value| (key, value)));
    }
    settings.environment.splice(..0, usual);
    settings.given.extend(bucket.account.clone().map(|account| (Key::AccountName, account)));
    settings.given.extend(bucket.signature.clone().map(|signature| (Key::SasKey, signature)));
    let credentials = [SECRETS, IDENTITIES].concat();
    settings.take_together(&credentials);
    settings.check(&[Key::Endpoint, Key::AuthorityHost], &[Key::AccountName, Key::Token])?;
    if settings.get(Key::AccountName).is_none() && !settings.is_on(Key::UseEmulator) {
        return Err(invalid(
            "no storage account is named; set AZURE_STORAGE_ACCOUNT, or the setting `account_name`",
        ));
    }

    let builder = MicrosoftAzureBuilder::new()
        .with_client_options(Transport::options())
        .with_retry(transport.retries())
        .with_http_connector(transport);
    let builder =
        settings.all().fold(builder, |builder, (key, value)| builder.with_config(key, value));
    let azure = Azure {
        builder: builder.with_container_name(&bucket.name),
        has_credentials: settings
            .all()
            .any(|(key, _)| credentials.contains(&key) || key == Key::ClientId),
    };
    let explainer = Explainer {
        credentials: "check AZURE_STORAGE_KEY, the signature or `az login`; for a public container set AZURE_SKIP_SIGNATURE=true",
        secrets: settings.secrets(&SECRETS),
    };
    Ok((Box::new(azure), explainer))
}

fn connection_string(text: &str) -> Vec<(Key, String)> {
    let fields = || text.split(';').filter_map(|field| field.trim().split_once('='));
    let field = |name: &str| {
        fields().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_owned())
    };
    let endpoint = field("BlobEndpoint").or_else(|| {
        Some(format!("https://{}.blob.{}", field("AccountName")?, field("EndpointSuffix")?))
    });
    // The portal's string for a signature names its account only in the endpoint.
    let account = field("AccountName").or_else(|| {
        Some(endpoint.as_ref()?.split_once("://")?.1.split_once(".blob.")?.0.to_owned())
    });
    let found = [
        (Key::AccountName, account),
        (Key::Endpoint, endpoint),
        (Key::AccessKey, field("AccountKey")),
        (Key::SasKey, field("SharedAccessSignature")),
        (Key::UseEmulator, field("UseDevelopmentStorage")),
    ];
    found.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

struct Azure {
    builder: MicrosoftAzureBuilder,
    has_credentials: bool,
}

#[async_trait]
impl Connect for Azure {
    async fn connect(&self) -> io::Result<Arc<dyn ObjectStore>> {
        let mut builder = self.builder.clone();
        let logged_in = || {
            std::env::home_dir().is_some_and(|home| home.join(".azure/azureProfile.json").exists())
        };
        if !self.has_credentials && logged_in() {
            builder = builder.with_use_azure_cli(true);
        }
        Ok(Arc::new(builder.build().map_err(bad_settings)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_connection_string_give_account_endpoint_and_secret() {
        let expected = |key, secret: &str| {
            vec![
                (Key::AccountName, "me".to_owned()),
                (Key::Endpoint, "https://me.blob.example".to_owned()),
                (key, secret.to_owned()),
            ]
        };
        let with_key = "DefaultEndpointsProtocol=https;AccountName=me;AccountKey=a2V5==;EndpointSuffix=example";
        assert_eq!(connection_string(with_key), expected(Key::AccessKey, "a2V5=="));
        let with_signature =
            "BlobEndpoint=https://me.blob.example;SharedAccessSignature=sv=1&sig=2;";
        assert_eq!(connection_string(with_signature), expected(Key::SasKey, "sv=1&sig=2"));
    }
}
