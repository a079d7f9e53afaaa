//! Writes small class files, legal or not.

fn words(values: &[u16]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_be_bytes()).collect()
}

fn counted(items: &[Vec<u8>]) -> Vec<u8> {
    [words(&[items.len() as u16]), items.concat()].concat()
}

pub fn code_attribute(stack: u16, locals: u16, code: &[u8], handlers: &[[u16; 4]], attributes: &[Vec<u8>]) -> Vec<u8> {
    let handlers: Vec<_> = handlers.iter().map(|handler| words(handler)).collect();
    [words(&[stack, locals, 0, code.len() as u16]), code.to_vec(), counted(&handlers), counted(attributes)].concat()
}

/// A class called `Test`. The public fields apply to the methods added after they are set.
#[derive(Default)]
pub struct Class {
    pub access: u16,
    pub superclass: &'static str,
    pub max_locals: u16,
    pub handlers: Vec<[u16; 4]>,
    pub stack_map: Vec<u8>,
    major: u16,
    pool: Vec<Vec<u8>>,
    fields: Vec<Vec<u8>>,
    methods: Vec<Vec<u8>>,
    attributes: Vec<Vec<u8>>,
}

impl Class {
    pub fn new(major: u16) -> Self {
        Self { access: 0x21, superclass: "java/lang/Object", max_locals: 4, major, ..Self::default() }
    }

    pub fn constant(&mut self, tag: u8, body: &[u8]) -> [u8; 2] {
        self.pool.push([&[tag], body].concat());
        (self.pool.len() as u16).to_be_bytes()
    }

    pub fn utf8(&mut self, text: &str) -> [u8; 2] {
        self.constant(1, &[&words(&[text.len() as u16]), text.as_bytes()].concat())
    }

    pub fn class(&mut self, name: &str) -> [u8; 2] {
        let name = self.utf8(name);
        self.constant(7, &name)
    }

    pub fn name_and_type(&mut self, name: &str, descriptor: &str) -> [u8; 2] {
        let names = [self.utf8(name), self.utf8(descriptor)];
        self.constant(12, names.as_flattened())
    }

    pub fn member(&mut self, tag: u8, class: &str, name: &str, descriptor: &str) -> [u8; 2] {
        let parts = [self.class(class), self.name_and_type(name, descriptor)];
        self.constant(tag, parts.as_flattened())
    }

    fn named(&mut self, name: &str, body: &[u8]) -> Vec<u8> {
        [&self.utf8(name)[..], &(body.len() as u32).to_be_bytes(), body].concat()
    }

    fn declaration(&mut self, access: u16, name: &str, descriptor: &str, attributes: &[Vec<u8>]) -> Vec<u8> {
        [&access.to_be_bytes()[..], &self.utf8(name), &self.utf8(descriptor), &counted(attributes)].concat()
    }

    pub fn attribute(&mut self, name: &str, body: &[u8]) -> &mut Self {
        let attribute = self.named(name, body);
        self.attributes.push(attribute);
        self
    }

    pub fn field(&mut self, access: u16, name: &str, descriptor: &str) -> &mut Self {
        let field = self.declaration(access, name, descriptor, &[]);
        self.fields.push(field);
        self
    }

    /// Empty `code` leaves the `Code` attribute out.
    pub fn method(&mut self, access: u16, name: &str, descriptor: &str, code: &[u8]) -> &mut Self {
        let stack_map = std::mem::take(&mut self.stack_map);
        let inner = Vec::from_iter((!stack_map.is_empty()).then(|| self.named("StackMapTable", &stack_map)));
        let body = code_attribute(4, self.max_locals, code, &self.handlers, &inner);
        let attributes = Vec::from_iter((!code.is_empty()).then(|| self.named("Code", &body)));
        let method = self.declaration(access, name, descriptor, &attributes);
        self.methods.push(method);
        self
    }

    pub fn bytes(&mut self) -> Vec<u8> {
        let names = [self.class("Test"), self.class(self.superclass)].concat();
        let header = words(&[0xcafe, 0xbabe, 0, self.major, self.pool.len() as u16 + 1]);
        let members = [counted(&self.fields), counted(&self.methods), counted(&self.attributes)].concat();
        [header, self.pool.concat(), words(&[self.access]), names, words(&[0]), members].concat()
    }
}
