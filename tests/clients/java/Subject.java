import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;

/** Prints the name that Kafka gives the owner of the certificate on standard input. */
public final class Subject {
    public static void main(String[] args) throws CertificateException {
        var certificate = (X509Certificate) CertificateFactory.getInstance("X.509").generateCertificate(System.in);
        System.out.print(certificate.getSubjectX500Principal().getName());
    }
}
