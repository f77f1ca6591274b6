//! Google Cloud Storage.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::ObjectStore;
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as Key};

use super::transport::Transport;
use super::{Settings, bad_settings};
use crate::explain::Explainer;
use crate::location::{Bucket, invalid};
use crate::objects::Connect;

pub(super) fn open(
    bucket: &Bucket,
    given: &[(String, String)],
    transport: Transport,
) -> io::Result<(Box<dyn Connect>, Explainer)> {
    let mut settings = Settings::<Key>::read(Some("GOOGLE_"), given)?;
    settings.take_together(&[
        Key::ServiceAccount,
        Key::ServiceAccountKey,
        Key::ApplicationCredentials,
    ]);
    settings.check(&[Key::BaseUrl], &[])?;
    let builder = GoogleCloudStorageBuilder::new()
        .with_client_options(Transport::options())
        .with_retry(transport.retries())
        .with_http_connector(transport);
    let builder =
        settings.all().fold(builder, |builder, (key, value)| builder.with_config(key, value));
    let explainer = Explainer {
        credentials: "set GOOGLE_APPLICATION_CREDENTIALS or run `gcloud auth application-default login`; \
                      for a public bucket set GOOGLE_SKIP_SIGNATURE=true",
        // A key is often given by mistake where its path belongs.
        secrets: settings
            .all()
            .map(|(_, value)| value.to_owned())
            .filter(|value| value.starts_with('{'))
            .collect(),
    };
    Ok((Box::new(builder.with_bucket_name(&bucket.name)), explainer))
}

#[async_trait]
impl Connect for GoogleCloudStorageBuilder {
    async fn connect(&self) -> io::Result<Arc<dyn ObjectStore>> {
        match self.clone().build() {
            Ok(store) => Ok(Arc::new(store)),
            // The JSON parser quotes what it did not expect.
            Err(error) if error.to_string().contains("Unable to decode") => Err(invalid(
                "the Google credentials are not the JSON of a service account key or of a user's login",
            )),
            Err(error) => Err(bad_settings(error)),
        }
    }
}
