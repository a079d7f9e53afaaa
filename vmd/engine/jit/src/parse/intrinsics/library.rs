//! Intrinsics that hand a library method's whole work to one of the [`kernels`].

use super::{Parser, field_access, kernels, leaves};
use crate::arch;
use crate::ir::*;
use vmd_classfile::BasicType;
use vmd_runtime::compiled::Reason;
use vmd_runtime::{Class, MethodRef};

impl Parser<'_> {
    /// Calls `kernel` with one of the receiver's arrays in place of the receiver.
    fn on_field(&mut self, kernel: *const (), method: MethodRef, name: &[u8], args: &[Value]) -> Option<Value> {
        let field = method.class.fields.iter().find(|field| field.name == name)?;
        let mut args = Args::from_slice(args);
        args[0] = self.out.op(Op::Load(field_access(field)), Kind::Ref, &args[..1]);
        self.checked_leaf(kernel, &args)
    }

    pub(super) fn library_intrinsic(&mut self, method: MethodRef, args: &[Value]) -> Option<Value> {
        const AES: &[u8] = b"com/sun/crypto/provider/AESCrypt";
        const BIG_INTEGER: &[u8] = b"java/math/BigInteger";
        match (method.class.name, method.name, args) {
            (b"jdk/internal/util/ArraysSupport", b"vectorizedMismatch", _) => {
                Some(self.leaf(leaves::mismatch as *const (), false, Kind::Int, args))
            }
            (b"java/util/zip/CRC32", b"updateBytes0", _) => {
                Some(self.leaf(kernels::crc32 as *const (), false, Kind::Int, args))
            }
            (b"java/util/zip/CRC32C", b"updateBytes", _) if arch::has_crc32c() => {
                Some(self.leaf(kernels::crc32c as *const (), false, Kind::Int, args))
            }
            (b"sun/security/provider/SHA", b"implCompress0", _) => {
                self.on_field(kernels::sha1 as *const (), method, b"state", args)
            }
            (b"sun/security/provider/SHA2", b"implCompress0", _) => {
                self.on_field(kernels::sha256 as *const (), method, b"state", args)
            }
            (b"sun/security/provider/SHA5", b"implCompress0", _) => {
                self.on_field(kernels::sha512 as *const (), method, b"state", args)
            }
            (AES, b"implEncryptBlock", _) if arch::has_aes() => {
                self.on_field(kernels::aes::<false> as *const (), method, b"K", args)
            }
            (AES, b"implDecryptBlock", _) if arch::has_aes() => {
                self.on_field(kernels::aes::<true> as *const (), method, b"K", args)
            }
            (b"com/sun/crypto/provider/GHASH", b"processBlocks", [_, _, _, _, _]) => {
                self.checked_leaf(kernels::ghash as *const (), args)
            }
            (BIG_INTEGER, b"implMultiplyToLen", &[left, left_length, right, right_length, _])
                if self.may_guess(Reason::Intrinsic) =>
            {
                let length = self.out.binary(Binary::Add, left_length, right_length);
                let result = self.new_array(Class::primitive(BasicType::Int).existing_array_class()?, length);
                self.checked_leaf(kernels::multiply as *const (), &[left, left_length, right, right_length, result])
                    .map(|_| result)
            }
            (BIG_INTEGER, b"implSquareToLen", &[value, length, result, _]) => self
                .checked_leaf(kernels::multiply as *const (), &[value, length, value, length, result])
                .map(|_| result),
            (BIG_INTEGER, b"implMontgomeryMultiply", &[.., result]) => {
                self.checked_leaf(kernels::montgomery_multiply as *const (), args).map(|_| result)
            }
            (BIG_INTEGER, b"implMontgomerySquare", &[value, modulus, length, inverse, result]) => self
                .checked_leaf(
                    kernels::montgomery_multiply as *const (),
                    &[value, value, modulus, length, inverse, result],
                )
                .map(|_| result),
            _ => None,
        }
    }
}
