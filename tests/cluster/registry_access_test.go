package cluster

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/authtest"
	"github.com/silt/silt/internal/testkit/registrytest"
)

func TestASubjectFollowsTheACLsOfItsTopic(t *testing.T) {
	const denied, noLogin = 40301, 40101
	ca, issuer := authtest.NewAuthority(t), authtest.StartIssuer(t)
	own := ca.Issue(named("silt"))
	g := newCluster(t).startWithLogins(append(issuer.Flags(), "--web=127.0.0.1:0", "--listen=ssl://127.0.0.1:0",
		"--tls-cert", own.File, "--tls-key", own.KeyFile, "--tls-client-ca", ca.File)...)
	showing := func(certificate *authtest.Certificate, user *url.Userinfo) registrytest.Client {
		address := url.URL{Scheme: "https", User: user, Host: webAddress.FindStringSubmatch(g.Log())[1], Path: "/registry"}
		return registrytest.Client{TB: t, URL: address.String(), HTTP: &http.Client{Transport: &http.Transport{TLSClientConfig: ca.Client(certificate)}}}
	}
	admin, reader := showing(nil, url.UserPassword("admin", adminPassword)), showing(nil, url.UserPassword("reader", "secret"))
	writer, auditor := showing(nil, nil), showing(ca.Issue(named("auditor")), nil)
	writer.Header = http.Header{"Authorization": {"Bearer " + issuer.Token("writer", nil)}}
	g.setPassword("reader", "secret", kadm.ScramSha256)
	acls := kadm.NewClient(franzClient(t, g.listener(0), kgo.SASL(asAdmin)))
	allow := func(principal, topic string, operations ...kadm.ACLOperation) {
		_, err := acls.CreateACLs(t.Context(), kadm.NewACLs().Allow(principal).Topics(topic).ResourcePatternType(kadm.ACLPatternLiteral).Operations(operations...))
		must(t, err)
	}
	allow("User:*", "orders", kadm.OpRead)
	allow("User:writer", "orders", kadm.OpWrite)
	allow("User:CN=auditor", "salaries", kadm.OpRead, kadm.OpDelete, kadm.OpAlterConfigs)

	showing(nil, nil).Refused("GET /subjects", "", noLogin)
	showing(nil, url.UserPassword("reader", "wrong")).Refused("GET /subjects", "", noLogin)
	want(t, "the id", writer.Register("orders-value", orderWith("x")), 1)
	want(t, "the id", admin.Register("salaries-value", orderWith("hidden")), 2)
	admin.Register("salaries-key", orderWith("x"))
	admin.Register("salaries", registrytest.Referring("orders-value", 1))
	admin.Register("orders-key", registrytest.Referring("salaries-value", 1))
	guid := strings.Split(strings.Split(admin.Want("GET /schemas/ids/2", "", http.StatusOK), `"guid":"`)[1], `"`)[0]

	reader.Want("GET /schemas/ids/1", "", http.StatusOK)
	reader.Want("GET /subjects", "", http.StatusOK, `["orders-key","orders-value"]`)
	reader.Want("GET /schemas/ids/1/subjects", "", http.StatusOK, `["orders-value"]`)
	reader.Want("GET /subjects/orders-value/versions/1/referencedby", "", http.StatusOK, "[]")
	reader.Want("GET /config", "", http.StatusOK)
	reader.Refused("GET /schemas/guids/"+guid, "", 40403)
	want(t, "a listing has the hidden field", strings.Contains(reader.Want("GET /schemas", "", http.StatusOK), "hidden"), false)
	reader.Refused("POST /subjects/orders-value/versions", orderWith("x"), denied)
	for request, body := range map[string]string{
		"GET /schemas/ids/2": "", "GET /schemas/ids/2/schema": "", "GET /schemas/ids/2/versions": "",
		"GET /subjects/salaries-value/versions": "", "GET /subjects/salaries-value/versions/1": "", "GET /subjects/missing/versions": "",
		"GET /subjects/salaries-value/metadata": "", "GET /config/salaries-value": "",
		"POST /subjects/salaries-value":                        orderWith("x"),
		"POST /compatibility/subjects/salaries-value/versions": orderWith("x"),
		"POST /compatibility/subjects/orders-key/versions":     orderWith("x"),
		"POST /subjects/orders-value/versions":                 registrytest.Referring("salaries-value", 1),
		"POST /subjects/orders-value":                          registrytest.Referring("salaries-value", 9),
		"POST /schemas/ids/2/check":                            orderWith("hidden"),
		"DELETE /config/orders-value":                          "",
		"DELETE /mode/orders-value":                            "",
		"DELETE /subjects/orders-key":                          "",
		"DELETE /subjects/orders-key/versions/1":               "",
		"PUT /config/orders-value":                             `{"compatibility":"NONE"}`,
		"PUT /config":                                          `{"compatibility":"NONE"}`,
		"PUT /mode/orders-value":                               `{"mode":"READONLY"}`,
	} {
		writer.Refused(request, body, denied)
	}
	reader.Refused("PUT /config/orders-value", `{"compatibility":"BACKWARD"}`, denied)
	admin.Want("PUT /mode/orders", `{"mode":"IMPORT"}`, http.StatusOK)
	writer.Refused("POST /subjects/orders/versions", registrytest.Body(`"int"`, `"id":99`), denied)
	auditor.Want("GET /schemas/ids/2", "", http.StatusOK, "hidden")
	auditor.Want("PUT /config/salaries-value", `{"compatibility":"FULL"}`, http.StatusOK)
	auditor.Want("DELETE /subjects/salaries-key", "", http.StatusOK)

	_, err := acls.DeleteACLs(t.Context(), kadm.NewACLs().Allow("User:*").AllowHosts().Topics("orders").
		ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead))
	must(t, err)
	reader.Refused("GET /schemas/ids/1", "", denied)
	g.setPassword("reader", "new", kadm.ScramSha256)
	reader.Refused("GET /subjects", "", noLogin)
}
