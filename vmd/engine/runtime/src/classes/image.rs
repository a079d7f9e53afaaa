//! The JDK's run-time image, `lib/modules`. Its classes are used where they lie in one read-only mapping.

use jimage_rs::JImage;
use std::borrow::Cow;
use std::path::Path;

pub struct Image {
    file: JImage,
}

impl Image {
    pub(crate) fn open(java_home: &Path) -> Result<Image, String> {
        let path = java_home.join("lib/modules");
        let file = JImage::open(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Ok(Image { file })
    }

    pub fn bytes(&self) -> &[u8] {
        self.file.raw().as_slice()
    }

    pub(super) fn class_file(&self, module: &str, file: &str) -> Option<Cow<'_, [u8]>> {
        self.file.find_resource(&format!("/{module}/{file}")).ok()?
    }

    /// The same bytes with the image's lifetime, if a loader has found this class file in the image.
    pub fn adopt(&self, class_file: &[u8]) -> Option<&[u8]> {
        let offset = class_file.as_ptr().addr().checked_sub(self.bytes().as_ptr().addr())?;
        self.bytes().get(offset..)?.get(..class_file.len())
    }
}
